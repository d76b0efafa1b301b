"""Running notebooks in batch: `plan` the runs, execute them `local`ly or on a `cluster`, and keep
what they give in `results`.

Workers import only `execution`, `child` and `cluster`, none of which loads torch.
"""
