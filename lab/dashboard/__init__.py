"""The logic of the live dashboard, which `apps/flows.py` lays out.

Each tab has a job that overwrites one slot with its latest frame, and a `Worker` thread that
drives the job. A `Session` draws whatever is in the slot whenever the browser is ready for it.
"""
