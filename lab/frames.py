"""The boundary between other libraries' tables and pandas."""

from typing import Any


def as_pandas(data: Any) -> Any:
    """A table or column that offers Arrow's C stream, as Polars' and pyarrow's do, in pandas.

    Dates, time zones and categories keep their types. Anything else is returned as it is.
    """
    if not hasattr(data, "__arrow_c_stream__"):
        return data
    import pandas as pd  # a loss on tensors need not wait for these
    import pyarrow as pa

    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if hasattr(data, "dtype") or isinstance(data, pa.ChunkedArray):
        column = pa.chunked_array(data).to_pandas(date_as_object=False)
        return column.rename(getattr(data, "name", None) or None)
    return pa.table(data).to_pandas(date_as_object=False)
