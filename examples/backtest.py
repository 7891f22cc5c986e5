"""A forecast four weeks ahead, judged by a backtest in which no fit sees its future. Needs pandas."""

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_percentage_error
from sklearn.model_selection import TimeSeriesSplit

from gpugbdt import GBDTRegressor, cross_validate

HORIZON = 28

# Made-up daily sales, which grow, peak at weekends and jump on planned promotions.
random, days = np.random.default_rng(0), pd.date_range("2022-01-01", periods=1100)
promotion = random.random(len(days)) < 0.15
sales = pd.Series(
    random.poisson(np.linspace(100, 300, len(days)) * (1 + (days.day_of_week > 4) / 2 + promotion / 3))
)

# Every column must be known HORIZON days ahead. The model finds the weekday in the date by itself.
# Trees cannot continue a trend, so the recent level is an offset, and they learn the factor on it.
level = sales.shift(HORIZON).rolling(28).mean()
X = pd.DataFrame({"day": days, "promotion": promotion, "log_level": np.log(level)}).dropna()
y = sales[X.index]

months = list(TimeSeriesSplit(n_splits=6, test_size=HORIZON).split(X))
model = GBDTRegressor(loss="poisson", offset_column="log_level", n_estimators=100, eval_metric="mape")
backtest = cross_validate(model, X, y, cv=months)
print("MAPE by month:", *backtest.scores["mape"][-1].round(3))

# Days that were only ever trained on have no forecast.
was_forecast = ~np.isnan(backtest.predictions)
for name, forecast in {
    "the model": backtest.predictions,
    "four weeks before": sales.shift(HORIZON)[X.index],
}.items():
    print(f"MAPE of {name}: {mean_absolute_percentage_error(y[was_forecast], forecast[was_forecast]):.3f}")
