# `alarm` already allows for noise, for repeated looks and for the number of metrics and groups,
# so these rules need no thresholds or row counts of their own. Without groups, leave out
# `overall_` and the rule SliceAlarm. Test them with `promtool test rules alerts_test.yml`.
groups:
  - name: fraud-model
    rules:
      - alert: ModelWorse
        expr: >
          fraud_overall_alarm == 1
          and on (job, instance) fraud_overall_alarm_change{basis!="scores"}
        labels:
          severity: page
        annotations:
          summary: The model has got worse. fraud_overall_alarm_change says in what, and how much.
      - alert: ScoresDrifted
        expr: >
          fraud_overall_alarm == 1
          unless on (job, instance) fraud_overall_alarm_change{basis!="scores"}
        labels:
          severity: ticket
        annotations:
          summary: The scores have drifted, and no metric is known to be worse.
      - alert: SliceAlarm
        expr: fraud_alarm == 1 unless on (job, instance) fraud_overall_alarm == 1
        labels:
          severity: ticket
        annotations:
          summary: The model has got worse or drifted in {{ $labels.country }}.
  - name: fraud-feed
    rules:
      # No alarm can fire without rows, so silence must not pass for health.
      - alert: NoVerdict
        expr: fraud_verdict{status="undecided"} == 1 or absent(fraud_verdict)
        for: 6h
        labels:
          severity: ticket
        annotations:
          summary: There are too few rows to judge the model, or it is not being scraped.
      - alert: Outage
        expr: fraud_outage_start_timestamp_seconds
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: The feed has lost its {{ $labels.lost }} in {{ or $labels.country "all slices" }}.
      - alert: NoLabelledRows
        expr: fraud_overall_rows == 0
        for: 6h
        labels:
          severity: ticket
        annotations:
          summary: The window holds no labelled rows.
      - alert: EstimateIsOff
        expr: fraud_overall_has_gap == 1
        for: 6h
        labels:
          severity: ticket
        annotations:
          summary: The labels disagree with the estimate, so the scores may have changed meaning.
      - alert: LinesRefused
        expr: increase(fraud_bad_lines_total[15m]) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: The monitor keeps refusing lines. Its log and its replies say why.
      - alert: GroupsNotServed
        expr: fraud_groups_left_out > 0
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: The collector's max_series leaves {{ $value }} groups without series.
      - alert: ScoresOutOfRange
        expr: fraud_overall_out_of_range_rows > 0.001 * fraud_overall_rows
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: The window holds {{ $value }} scores that are not probabilities.
