"""Free text, turned into numbers by a pipeline, beside columns that need nothing. Needs pandas."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from gpugbdt import GBDTClassifier

# Made-up support tickets. Some words, a long wait and the plan make an escalation likelier.
random, n_rows = np.random.default_rng(0), 2000
words = [
    "refund",
    "broken",
    "lawyer",
    "thanks",
    "invoice",
    "login",
    "please",
    "order",
    "late",
    "question",
    "help",
    "account",
]
tickets = pd.DataFrame(
    {
        "message": [" ".join(random.choice(words, 5)) for _ in range(n_rows)],
        "plan": random.choice(["free", "business"], n_rows),
        "hours_waited": random.exponential(10, n_rows),
    }
)
anger = 3 * tickets["message"].str.contains("lawyer|broken") + (tickets["plan"] == "business")
escalated = anger + tickets["hours_waited"] / 10 + random.logistic(size=n_rows) > 3.5

# The other columns pass through as they are: the model still reads the plan as a category.
topics = make_pipeline(TfidfVectorizer(), TruncatedSVD(10, random_state=0))
columns = make_column_transformer((topics, "message"), remainder="passthrough")
model = GBDTClassifier(n_estimators=100)

with_text = cross_val_score(make_pipeline(columns, model), tickets, escalated, cv=3, scoring="roc_auc")
without = cross_val_score(model, tickets.drop(columns="message"), escalated, cv=3, scoring="roc_auc")
print(f"AUC with the message: {with_text.mean():.3f}")
print(f"AUC without it: {without.mean():.3f}")
