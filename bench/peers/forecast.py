"""Forecasts the monthly series of a CSV file with one of statsforecast's models, on every core."""

import sys

import pandas
from statsforecast import StatsForecast, models

if __name__ == "__main__":
    model, source, target = sys.argv[1:]
    series = pandas.read_csv(source, names=["unique_id", "ds", "y"], parse_dates=["ds"])
    forecaster = StatsForecast(models=[getattr(models, model)(season_length=12)], freq="MS", n_jobs=-1)
    forecaster.forecast(df=series, h=18, level=[80]).to_csv(target, index=False)
