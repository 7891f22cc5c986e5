"""Order search results with LambdaMART."""

import numpy as np

from gpugbdt import Dataset, GBDTRanker

random = np.random.default_rng(0)


def searches(n_queries, n_results=20):
    """Made-up results, graded from 0 to 4. Freshness counts only in a search for news."""
    query = np.repeat(np.arange(n_queries), n_results)
    match, clicks, freshness = random.normal(size=(3, len(query)))
    is_news = query % 3 == 0
    merit = match + np.tanh(clicks) + 1.5 * is_news * freshness + random.normal(0, 0.5, len(query))
    X = {"match": match, "clicks": clicks, "freshness": freshness, "is_news": is_news}
    return X, np.digitize(merit, [0.5, 1.5, 2.5, 3.5]), query


# Each set has queries of its own: splitting one query's rows between sets would leak.
X, relevance, query = searches(400)
X_valid, relevance_valid, query_valid = searches(100)
X_test, relevance_test, query_test = searches(200)

model = GBDTRanker(n_estimators=300, learning_rate=0.1, max_depth=4, early_stopping_rounds=20)
model.fit(X, relevance, qid=query, eval_set=[Dataset(X_valid, relevance_valid, qid=query_valid)])

baseline = GBDTRanker(n_estimators=20).fit({"match": X["match"]}, relevance, qid=query)
print(f"NDCG@10 from the text match alone: {baseline.score(X_test, relevance_test, qid=query_test):.3f}")
print(f"NDCG@10 from all features: {model.score(X_test, relevance_test, qid=query_test):.3f}")

# Scores mean something only within a query, and predicting needs no qid.
is_first = query_test == 0
order = np.argsort(-model.predict(X_test)[is_first])
print("Grades of one query's results, in the model's order:", *relevance_test[is_first][order])
