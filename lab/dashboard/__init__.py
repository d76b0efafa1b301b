"""The logic of the live dashboard, which `apps/flows.py` lays out.

Everything flows one way. A tab reads its controls into one settings object. Its `Worker` thread
hands that to a job, which either refuses it or publishes frames made under it. The page is then
redrawn from the latest frame and the refusal alone, whenever the browser is ready.
"""
