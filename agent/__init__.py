"""Call models; generate, check, repair, run, replay and curate metric modules."""
