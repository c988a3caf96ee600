"""Evaluate a Spark ML model's predictions without collecting them."""

import os
import sys

from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql import SparkSession
from sklearn.datasets import load_wine

import streammetrics as sm
from streammetrics.integrations.spark import accumulate

os.environ["PYSPARK_PYTHON"] = sys.executable  # the workers need streammetrics too
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()

features, grapes = load_wine(return_X_y=True)
wines = spark.createDataFrame(
    zip(features[:, :3].tolist(), grapes.tolist(), strict=True), ["raw", "label"]
)
training, held_out = wines.withColumn("features", array_to_vector("raw")).randomSplit([2.0, 1.0], 0)
predictions = LogisticRegression(maxIter=10).fit(training).transform(held_out)

print(accumulate(sm.MulticlassMetrics(3), predictions, y_true="label", y_score="probability"))
spark.stop()
