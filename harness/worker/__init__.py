"""Code that runs beside untrusted programs.

It also runs under a task's own Python (3.9 or newer, without auxeval), so it imports only the standard library.
"""
