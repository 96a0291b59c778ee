"""The catalogue: for each metric, the states that it needs and the formula over them.

Tables, streams, intervals, scorers and the command line all take their metrics from here.
"""
