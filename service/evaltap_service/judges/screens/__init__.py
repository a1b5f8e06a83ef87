"""Screens: small models, learnt from a judge's verdicts, that steer its calls and never grade."""
