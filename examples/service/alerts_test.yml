rule_files:
  - alerts.yml
evaluation_interval: 5m
tests:
  - name: An alarm on labels pages once, for as long as it lasts
    interval: 5m
    input_series:
      - { series: 'fraud_overall_alarm{job="fraud"}', values: 0 1 0 }
      - { series: 'fraud_alarm{job="fraud", country="DE"}', values: 0 1 0 }
      - series: fraud_overall_alarm_change{job="fraud", metric="recall", basis="labels"}
        values: _ -0.3 stale
      - series: fraud_overall_alarm_change{job="fraud", metric="drift_ks", basis="scores"}
        values: _ 0.2 stale
    alert_rule_test:
      - { eval_time: 0m, alertname: ModelWorse }
      - eval_time: 5m
        alertname: ModelWorse
        exp_alerts:
          - exp_labels: { job: fraud, severity: page }
            exp_annotations:
              summary: The model has got worse. fraud_overall_alarm_change says in what, and how much.
      - { eval_time: 5m, alertname: ScoresDrifted }
      - { eval_time: 5m, alertname: SliceAlarm }
      - { eval_time: 10m, alertname: ModelWorse }

  - name: Drift alone opens a ticket and pages nobody
    input_series:
      - { series: 'fraud_overall_alarm{job="fraud"}', values: "1" }
      - series: fraud_overall_alarm_change{job="fraud", metric="drift_ks", basis="scores"}
        values: "0.2"
    alert_rule_test:
      - { eval_time: 0m, alertname: ModelWorse }
      - eval_time: 0m
        alertname: ScoresDrifted
        exp_alerts:
          - exp_labels: { job: fraud, severity: ticket }
            exp_annotations:
              summary: The scores have drifted, and no metric is known to be worse.

  - name: An alarm in one slice names it
    input_series:
      - { series: 'fraud_overall_alarm{job="fraud"}', values: "0" }
      - { series: 'fraud_alarm{job="fraud", country="DE"}', values: "1" }
      - { series: 'fraud_alarm{job="fraud", country="FR"}', values: "0" }
    alert_rule_test:
      - eval_time: 0m
        alertname: SliceAlarm
        exp_alerts:
          - exp_labels: { job: fraud, country: DE, severity: ticket }
            exp_annotations:
              summary: The model has got worse or drifted in DE.

  - name: Too few rows do not pass for health
    interval: 5m
    input_series:
      - { series: 'fraud_verdict{job="fraud", status="undecided"}', values: 1x80 0x10 }
      - { series: 'fraud_overall_rows{job="fraud"}', values: 0x80 900x10 }
    alert_rule_test:
      - { eval_time: 5h, alertname: NoVerdict }
      - eval_time: 6h
        alertname: NoVerdict
        exp_alerts:
          - exp_labels: { job: fraud, status: undecided, severity: ticket }
            exp_annotations: &no_verdict
              summary: There are too few rows to judge the model, or it is not being scraped.
      - eval_time: 6h
        alertname: NoLabelledRows
        exp_alerts:
          - exp_labels: { job: fraud, severity: ticket }
            exp_annotations:
              summary: The window holds no labelled rows.
      - { eval_time: 7h, alertname: NoVerdict }
      - { eval_time: 7h, alertname: NoLabelledRows }

  - name: Nor does a monitor that is down
    input_series: []
    alert_rule_test:
      - eval_time: 6h
        alertname: NoVerdict
        exp_alerts:
          - { exp_labels: { severity: ticket }, exp_annotations: *no_verdict }

  - name: One refused line is no alert, but a stream of them is
    interval: 5m
    input_series:
      - { series: 'fraud_bad_lines_total{job="once"}', values: 0 1x20 }
      - { series: 'fraud_bad_lines_total{job="always"}', values: 0+10x20 }
    alert_rule_test:
      - eval_time: 1h
        alertname: LinesRefused
        exp_alerts:
          - exp_labels: { job: always, severity: ticket }
            exp_annotations:
              summary: The monitor keeps refusing lines. Its log and its replies say why.

  - name: Faults of the feed open tickets
    interval: 5m
    input_series:
      - { series: fraud_overall_has_gap, values: 1x80 }
      - { series: fraud_groups_left_out, values: 7x80 }
      - { series: 'fraud_overall_rows{job="few"}', values: 10000x80 }
      - { series: 'fraud_overall_rows{job="many"}', values: 10000x80 }
      - { series: 'fraud_overall_out_of_range_rows{job="few"}', values: 1x80 }
      - { series: 'fraud_overall_out_of_range_rows{job="many"}', values: 50x80 }
      - { series: 'fraud_outage_start_timestamp_seconds{lost="labels"}', values: 9x80 }
      - { series: 'fraud_outage_start_timestamp_seconds{lost="rows", country="FR"}', values: 9x80 }
    alert_rule_test:
      - eval_time: 1h
        alertname: Outage
        exp_alerts:
          - exp_labels: { lost: labels, severity: ticket }
            exp_annotations:
              summary: The feed has lost its labels in all slices.
          - exp_labels: { lost: rows, country: FR, severity: ticket }
            exp_annotations:
              summary: The feed has lost its rows in FR.
      - eval_time: 6h
        alertname: EstimateIsOff
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: The labels disagree with the estimate, so the scores may have changed meaning.
      - eval_time: 1h
        alertname: GroupsNotServed
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: The collector's max_series leaves 7 groups without series.
      - eval_time: 1h
        alertname: ScoresOutOfRange
        exp_alerts:
          - exp_labels: { job: many, severity: ticket }
            exp_annotations:
              summary: The window holds 50 scores that are not probabilities.
