"""The endpoint that anyone would write first: FastAPI, pandas and statsmodels."""

from typing import Any

import pandas as pd
import statsmodels.api as sm
from fastapi import FastAPI, UploadFile
from pydantic import BaseModel

app = FastAPI()


class Body(BaseModel):
    data: dict[str, list[float]]


def logistic(frame: pd.DataFrame) -> dict[str, Any]:
    response = frame.pop("y").to_numpy()
    fitted = sm.GLM(response, sm.add_constant(frame.to_numpy()), sm.families.Binomial()).fit()
    table = zip(fitted.params, fitted.bse, fitted.pvalues, strict=True)
    rows = [dict(zip(("estimate", "std_error", "p_value"), row, strict=True)) for row in table]
    return {"coefficients": rows, "log_likelihood": fitted.llf}


@app.post("/fit")
def fit(body: Body) -> dict[str, Any]:
    return logistic(pd.DataFrame(body.data))


@app.post("/upload")
def upload(data: UploadFile) -> dict[str, Any]:
    return logistic(pd.read_csv(data.file))
