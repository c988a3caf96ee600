"""The methods of a binary accumulator. Each hands a snapshot on to a measure."""

from abc import ABC, abstractmethod
from typing import Unpack

from .._inputs.arrays import Array
from .._measures import calibration, confusion, curves, operating
from .._measures.bounds import Bounds
from .._measures.calibration import Strategy
from .._measures.catalog import CountArguments, CountMetricName, MetricArguments, MetricName
from .._measures.confusion import ConfusionMatrix
from .._measures.evaluator import Evaluator
from .._measures.intervals import Interval
from .._tables import Table


class BinaryMethods(ABC):
    """A row is predicted positive when `score >= threshold`. An undefined result is NaN."""

    @abstractmethod
    def _evaluator(self) -> Evaluator: ...

    def compute(self) -> dict[str, float | int]:
        """The row counts and the headline metrics.

        Returns:
            The rows in `count`, `positives`, `omitted` and `out_of_range`, the default `threshold`,
            and accuracy, error rate, precision, recall, F1, ROC AUC, average precision and the
            break-even point. A metric that the scores do not suit is NaN. Each metric that may be
            inexact is followed by `<name>_max_error`, the most that it can be off.

        Examples:
            >>> results = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).compute()
            >>> results["count"], results["roc_auc"], results["roc_auc_max_error"]
            (4, 0.75, 0.0)
        """
        return self._evaluator().results()

    def compute_all(self) -> dict[str, float | int]:
        """Every metric that needs no argument and suits the scores.

        Returns:
            The keys of `compute`, and then the other metrics in the same form.

        Examples:
            >>> results = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).compute_all()
            >>> results["tp"], results["specificity"], "log_loss" in results
            (2.0, 0.5, True)
        """
        return self._evaluator().results(everything=True)

    @property
    def is_exact(self) -> bool:
        """Whether no bin holds two scores, so that every result equals scikit-learn's.

        Examples:
            >>> y, scores = np.arange(100) % 2, np.linspace(0, 1, 100)
            >>> sm.evaluate(y, scores).is_exact, sm.evaluate(y, scores, max_bins=16).is_exact
            (True, False)
        """
        return self._evaluator().is_exact

    @property
    def out_of_range(self) -> int:
        """How many scores lie more than 0.001 outside [0, 1]. Logits never count.

        While they are at most 1% of the rows, the default threshold holds, and the metrics of
        probabilities leave them out.

        Examples:
            >>> sm.evaluate([0, 1, 1], [0.2, 1.0000001, -1]).out_of_range
            1
        """
        return self._evaluator().out_of_range

    def bounds(self, name: MetricName, **arguments: Unpack[MetricArguments]) -> Bounds:
        """An interval that is certain to hold the exact value of a metric on the rows seen.

        Args:
            name: The metric, such as "roc_auc" or "f1".
            **arguments: Its arguments, such as `threshold` or `max_fpr`.

        Returns:
            The lowest and highest value that the metric can have. They are equal in an exact state.

        Examples:
            >>> sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).bounds("recall", threshold=0.8)
            Bounds(lower=0.5, upper=0.5)
        """
        return self._evaluator().bounds(name, **arguments)

    def confusion_matrix(self, threshold: float | None = None) -> ConfusionMatrix:
        """The exact counts of right and wrong predictions.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            The counts and their threshold. If the one asked for falls inside a bin, this is the
            nearest at which counts are exact.

        Examples:
            >>> sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).confusion_matrix(0.8)
            ConfusionMatrix(tp=1, fp=0, tn=2, fn=1, threshold=0.8)
        """
        return confusion.confusion_matrix(*self._evaluator().cut(threshold))

    def accuracy(self, threshold: float | None = None) -> float:
        """The share of rows that are predicted rightly.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            (TP + TN) / (TP + FP + TN + FN), or NaN without rows.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).accuracy()
            0.75
        """
        return self._evaluator().value("accuracy", threshold=threshold)

    def error_rate(self, threshold: float | None = None) -> float:
        """The share of rows that are predicted wrongly.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            (FP + FN) / (TP + FP + TN + FN), or NaN without rows.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).error_rate()
            0.25
        """
        return self._evaluator().value("error_rate", threshold=threshold)

    def precision(self, threshold: float | None = None) -> float:
        """The share of predicted positives that are positive.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TP / (TP + FP), or NaN if no row is predicted positive.

        Examples:
            >>> round(sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).precision(), 3)
            0.667
        """
        return self._evaluator().value("precision", threshold=threshold)

    def recall(self, threshold: float | None = None) -> float:
        """The share of positives that are found.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TP / (TP + FN), or NaN without positives.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).recall()
            1.0
        """
        return self._evaluator().value("recall", threshold=threshold)

    def tpr(self, threshold: float | None = None) -> float:
        """The true positive rate, which is another name for recall.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TP / (TP + FN), or NaN without positives.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).tpr()
            1.0
        """
        return self._evaluator().value("tpr", threshold=threshold)

    def fpr(self, threshold: float | None = None) -> float:
        """The false positive rate: the share of negatives that are predicted positive.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            FP / (FP + TN), or NaN without negatives.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).fpr()
            0.5
        """
        return self._evaluator().value("fpr", threshold=threshold)

    def fnr(self, threshold: float | None = None) -> float:
        """The false negative rate: the share of positives that are missed.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            FN / (TP + FN), or NaN without positives.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).fnr()
            0.0
        """
        return self._evaluator().value("fnr", threshold=threshold)

    def specificity(self, threshold: float | None = None) -> float:
        """The share of negatives that are predicted negative.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TN / (FP + TN), or NaN without negatives.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).specificity()
            0.5
        """
        return self._evaluator().value("specificity", threshold=threshold)

    def npv(self, threshold: float | None = None) -> float:
        """The negative predictive value: the share of predicted negatives that are negative.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TN / (TN + FN), or NaN if no row is predicted negative.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).npv()
            1.0
        """
        return self._evaluator().value("npv", threshold=threshold)

    def flag_rate(self, threshold: float | None = None) -> float:
        """The share of rows that are predicted positive.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            (TP + FP) / all rows.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).flag_rate()
            0.75
        """
        return self._evaluator().value("flag_rate", threshold=threshold)

    def f1(self, threshold: float | None = None) -> float:
        """The harmonic mean of precision and recall.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            2 TP / (2 TP + FP + FN), or NaN if every row is a true negative.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).f1()
            0.8
        """
        return self._evaluator().value("f1", threshold=threshold)

    def dice(self, threshold: float | None = None) -> float:
        """The Dice coefficient, which is what segmentation calls F1.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            2 TP / (2 TP + FP + FN), or NaN if both masks are empty.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).dice()
            0.8
        """
        return self._evaluator().value("dice", threshold=threshold)

    def fbeta(self, beta: float, threshold: float | None = None) -> float:
        """A weighted harmonic mean of precision and recall.

        Args:
            beta: How many times as much recall matters as precision.
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            A value from 0 to 1, or NaN if every row is a true negative.

        Examples:
            >>> round(sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).fbeta(2), 3)
            0.909
        """
        return self._evaluator().value("fbeta", beta=beta, threshold=threshold)

    def iou(self, threshold: float | None = None) -> float:
        """Intersection over union, or the Jaccard index.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TP / (TP + FP + FN), or NaN if every row is a true negative.

        Examples:
            >>> round(sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).iou(), 3)
            0.667
        """
        return self._evaluator().value("iou", threshold=threshold)

    def balanced_accuracy(self, threshold: float | None = None) -> float:
        """Accuracy with both classes weighed alike.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            The mean of recall and specificity, or NaN without both classes.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).balanced_accuracy()
            0.75
        """
        return self._evaluator().value("balanced_accuracy", threshold=threshold)

    def youden(self, threshold: float | None = None) -> float:
        """Youden's J, which is 0 for random predictions and 1 for perfect ones.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            TPR - FPR, or NaN without both classes.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).youden()
            0.5
        """
        return self._evaluator().value("youden", threshold=threshold)

    def mcc(self, threshold: float | None = None) -> float:
        """Matthews' correlation between labels and predictions.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            A value from -1 to 1, or NaN if the labels or the predictions are all alike.

        Examples:
            >>> round(sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).mcc(), 3)
            0.577
        """
        return self._evaluator().value("mcc", threshold=threshold)

    def kappa(self, threshold: float | None = None) -> float:
        """Cohen's kappa: accuracy beyond that of guessing at the same rates.

        Args:
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            A value from -1 to 1, or NaN if labels and predictions are all of one class.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2]).kappa()
            0.5
        """
        return self._evaluator().value("kappa", threshold=threshold)

    def cost(
        self,
        *,
        fp_cost: float,
        fn_cost: float,
        tp_cost: float = 0,
        tn_cost: float = 0,
        threshold: float | None = None,
    ) -> float:
        """The mean cost of a row, given what each outcome costs.

        Args:
            fp_cost: The cost of a false positive.
            fn_cost: The cost of a false negative.
            tp_cost: The cost of a true positive, such as that of a review. A gain is negative.
            tn_cost: The cost of a true negative. A gain is negative.
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            The total cost over the weight of all rows, or NaN without rows.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.4, 0.7, 0.2]).cost(fp_cost=1, fn_cost=5)
            1.5
        """
        costs = {"fp_cost": fp_cost, "fn_cost": fn_cost, "tp_cost": tp_cost, "tn_cost": tn_cost}
        return self._evaluator().value("cost", threshold=threshold, **costs)

    def total_cost(
        self,
        *,
        fp_cost: float,
        fn_cost: float,
        tp_cost: float = 0,
        tn_cost: float = 0,
        threshold: float | None = None,
    ) -> float:
        """The cost of all rows together, given what each outcome costs.

        Args:
            fp_cost: The cost of a false positive.
            fn_cost: The cost of a false negative.
            tp_cost: The cost of a true positive, such as that of a review. A gain is negative.
            tn_cost: The cost of a true negative. A gain is negative.
            threshold: The lowest score that is predicted positive, if not the default.

        Returns:
            The sum of each count times its cost.

        Examples:
            >>> sm.evaluate([1, 1, 0, 0], [0.9, 0.4, 0.7, 0.2]).total_cost(fp_cost=1, fn_cost=5)
            6.0
        """
        costs = {"fp_cost": fp_cost, "fn_cost": fn_cost, "tp_cost": tp_cost, "tn_cost": tn_cost}
        return self._evaluator().value("total_cost", threshold=threshold, **costs)

    def roc_curve(self) -> tuple[Array, Array, Array]:
        """The ROC curve, as scikit-learn's with `drop_intermediate=False`.

        Returns:
            FPR, TPR and falling thresholds, with a point for each bin after the origin.

        Examples:
            >>> fpr, tpr, thresholds = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).roc_curve()
            >>> fpr.tolist(), tpr.tolist()
            ([0.0, 0.0, 0.5, 0.5, 1.0], [0.0, 0.5, 0.5, 1.0, 1.0])
        """
        return curves.roc_curve(self._evaluator().bins_for("roc_curve"))

    def precision_recall_curve(self) -> tuple[Array, Array, Array]:
        """The precision-recall curve, as scikit-learn's.

        Returns:
            Precision, recall and rising thresholds. The last point, (1, 0), has no threshold.

        Examples:
            >>> m = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2])
            >>> precision, recall, thresholds = m.precision_recall_curve()
            >>> recall.tolist(), thresholds.tolist()
            ([1.0, 1.0, 0.5, 0.5, 0.0], [0.2, 0.6, 0.7, 0.9])
        """
        return curves.precision_recall_curve(self._evaluator().bins_for("precision_recall_curve"))

    def roc_auc(self, max_fpr: float | None = None) -> float:
        """The area under the ROC curve: the probability that a positive outranks a negative.

        Args:
            max_fpr: Take only the area up to this false positive rate, scaled as in scikit-learn.

        Returns:
            0.5 for a random ranking and 1 for a perfect one, or NaN without both classes.

        Examples:
            >>> sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).roc_auc()
            0.75
        """
        return self._evaluator().value("roc_auc", max_fpr=max_fpr)

    def average_precision(self) -> float:
        """The mean of precision over the positives, each at its own score.

        Returns:
            A value up to 1, or NaN without positives.

        Examples:
            >>> round(sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).average_precision(), 3)
            0.833
        """
        return self._evaluator().value("average_precision")

    def break_even_point(self) -> float:
        """Precision where it equals recall.

        Returns:
            The share of positives among the top P rows, for P positives, or NaN without any.

        Examples:
            >>> sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).break_even_point()
            0.5
        """
        return self._evaluator().value("break_even_point")

    def break_even_threshold(self) -> float:
        """The threshold at which precision equals recall.

        Returns:
            The score of the P-th highest row, for P positives, or NaN without any.

        Examples:
            >>> sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).break_even_threshold()
            0.7
        """
        return self._evaluator().value("break_even_threshold")

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the scores of the two classes.

        Returns:
            The largest gap between TPR and FPR, or NaN without both classes.

        Examples:
            >>> sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).ks()
            0.5
        """
        return self._evaluator().value("ks")

    def log_loss(self) -> float:
        """The mean of -ln(probability of the true label), without the rows out of range.

        Probabilities are clipped at float64's epsilon, as in scikit-learn. Finite logits are not.

        Returns:
            The loss in nats, or NaN without rows.

        Examples:
            >>> round(sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).log_loss(), 3)
            0.511
        """
        return self._evaluator().value("log_loss")

    def normalized_entropy(self) -> float:
        """Log loss over that of always predicting the rate of positives in these rows.

        Returns:
            A value below 1 if the model beats that constant, or NaN without both classes.

        Examples:
            >>> round(sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).normalized_entropy(), 3)
            0.737
        """
        return self._evaluator().value("normalized_entropy")

    def brier_score(self) -> float:
        """The mean squared gap between probability and label, without the rows out of range.

        Returns:
            A value from 0 to 1, or NaN without rows.

        Examples:
            >>> round(sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).brier_score(), 3)
            0.175
        """
        return self._evaluator().value("brier_score")

    def calibration_ratio(self) -> float:
        """Predicted positives over observed ones, without the rows out of range.

        Returns:
            The sum of the probabilities over the number of positives, or NaN without any. It is 1
            for a model that is right on average, and 2 for one that predicts double.

        Examples:
            >>> sm.evaluate([1, 0, 0, 0], [0.75, 0.5, 0.5, 0.25]).calibration_ratio()
            2.0
        """
        return self._evaluator().value("calibration_ratio")

    def calibration_error(self, bins: int = 10, strategy: Strategy = "uniform") -> float:
        """The mean gap between predicted and observed rates, without the rows out of range.

        Args:
            bins: The number of intervals of probability. Each is closed on the right.
            strategy: "uniform" makes them equally wide. "quantile" gives them equally many rows,
                which suits rare positives.

        Returns:
            The intervals' gaps, averaged with their rows as weights, or NaN without rows.

        Examples:
            >>> sm.evaluate([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75]).calibration_error()
            0.25
        """
        return self._evaluator().value("calibration_error", bins=bins, strategy=strategy)

    def calibration_curve(
        self, bins: int = 10, strategy: Strategy = "uniform"
    ) -> tuple[Array, Array]:
        """The reliability curve, as scikit-learn's, without the rows out of range.

        Args:
            bins: The number of intervals of probability. Each is closed on the right.
            strategy: "uniform" makes them equally wide. "quantile" gives them equally many rows,
                which suits rare positives.

        Returns:
            The observed and the predicted rate in each interval that has rows.

        Examples:
            >>> sm.evaluate([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75]).calibration_curve()
            (array([0.5, 1. ]), array([0.25, 0.75]))
        """
        evaluator = self._evaluator()
        state = evaluator.bins_for("calibration_curve", "probabilities")
        return calibration.calibration_curve(state, evaluator.scoring.from_logits, bins, strategy)

    def best_threshold(self, name: CountMetricName, **arguments: Unpack[CountArguments]) -> float:
        """The highest threshold at which a count metric is at its best.

        Args:
            name: The metric, such as "f1", "youden", "fbeta" or "cost".
            **arguments: `beta` for "fbeta", and `fp_cost` and `fn_cost` for "cost".

        Returns:
            A threshold with exact counts. Infinity means that predicting no row positive is best.

        Examples:
            >>> m = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2])
            >>> m.best_threshold("f1"), m.best_threshold("cost", fp_cost=20, fn_cost=1)
            (0.6, 0.9)
        """
        return self._evaluator().best_threshold(name, **arguments)

    def threshold_at(
        self,
        *,
        precision: float | None = None,
        recall: float | None = None,
        fpr: float | None = None,
    ) -> float:
        """The threshold that meets one constraint.

        Args:
            precision: The lowest precision allowed.
            recall: The lowest recall allowed.
            fpr: The highest false positive rate allowed.

        Returns:
            For `precision` or `fpr`, the threshold with the most recall, or without positives the
            one that flags the most rows. For `recall`, the highest. NaN if none meets the limit.

        Examples:
            >>> m = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2])
            >>> m.threshold_at(precision=0.9), m.threshold_at(fpr=0.5)
            (0.9, 0.6)
        """
        bins = self._evaluator().bins_for("threshold_at")
        return operating.threshold_at(bins, precision=precision, recall=recall, fpr=fpr)

    def threshold_table(self) -> Table:
        """Counts and rates at every threshold with exact counts, highest first.

        Returns:
            The columns `threshold`, `tp`, `fp`, `tn`, `fn`, `precision`, `recall`, `fpr`, `f1`,
            `accuracy`, `selected` (the share of rows predicted positive), `gain` and `lift`.

        Examples:
            >>> table = sm.evaluate([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.2]).threshold_table()
            >>> table["threshold"].tolist(), table["tp"].tolist()
            ([0.9, 0.7, 0.6, 0.2], [1, 1, 2, 2])
        """
        return Table(operating.threshold_table(self._evaluator().bins_for("threshold_table")))

    def confidence_interval(
        self,
        name: MetricName,
        level: float = 0.95,
        *,
        frequency_weights: bool = False,
        seed: int = 0,
        **arguments: Unpack[MetricArguments],
    ) -> Interval:
        """An interval for sampling noise, with rows taken to be independent.

        Args:
            name: The metric, such as "roc_auc" or "f1".
            level: How often such an interval holds the population's value.
            frequency_weights: Whether a weight of 3 stands for three rows. Otherwise it stands
                for one row that was sampled from three, and the weights' scale does not matter.
            seed: The seed of a bootstrap.
            **arguments: The metric's arguments, such as `threshold` or `max_fpr`.

        Returns:
            DeLong's interval for ROC AUC, Wilson's for rates, the delta method's for other smooth
            metrics, and a bootstrap for the rest.

        Examples:
            >>> m = sm.evaluate([1] * 100, [0.9] * 80 + [0.1] * 20)
            >>> [round(end, 2) for end in m.confidence_interval("recall", 0.9)]
            [0.73, 0.86]
        """
        return self._evaluator().interval(name, level, seed, frequency_weights, **arguments)
