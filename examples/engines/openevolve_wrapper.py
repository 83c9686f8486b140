from auxeval.integrations.openevolve import wrap

evaluate = wrap("../tsp/evaluate.py")
