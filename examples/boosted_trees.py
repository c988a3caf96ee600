"""Use any metric in XGBoost, LightGBM and scikit-learn, with one line each."""

import lightgbm
import xgboost
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_score, train_test_split

import streammetrics as sm


def ks(y_true, y_score, sample_weight=None):
    return sm.evaluate(y_true, y_score, sample_weight=sample_weight).ks()


X, y = make_classification(3000, weights=[0.9], flip_y=0.05, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# XGBoost takes a function's value for a loss, unless it is told to maximise.
stopping = xgboost.callback.EarlyStopping(rounds=5, metric_name="ks", maximize=True)
first = xgboost.XGBClassifier(eval_metric=ks, callbacks=[stopping], n_jobs=1)
first.fit(X_train, y_train, eval_set=[(X_test, y_test)], verbose=False)

second = lightgbm.LGBMClassifier(metric="None", early_stopping_rounds=5, n_jobs=1, verbose=-1)
second.fit(
    X_train,
    y_train,
    eval_X=X_test,
    eval_y=y_test,
    eval_metric=lambda y, p, weight: ("ks", ks(y, p, weight), True),  # True: higher is better
)

for model, best in (first, first.best_score), (second, second.best_score_["valid_0"]["ks"]):
    final = ks(y_test, model.predict_proba(X_test))
    print(f"{type(model).__name__} stopped at KS {best:.3f}, and predicts with {final:.3f}")

scorer = make_scorer(ks, response_method="predict_proba")
print("KS in each fold:", cross_val_score(LogisticRegression(), X, y, scoring=scorer).round(3))
