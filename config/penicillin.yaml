# Product, glucose and biomass in a fed-batch penicillin fermenter.
#
#   softsensor simulate penicillin --out history
#   softsensor simulate penicillin --out unseen --seed 2 --batches 3
#   softsensor train config/penicillin.yaml history/data.csv --lab history/lab.csv
#   softsensor replay config/penicillin.yaml unseen/data.csv --lab unseen/lab.csv

mqtt: {url: "mqtt://127.0.0.1:1883"}
# influxdb: {url: "http://127.0.0.1:8086", database: plant}   # estimates are kept locally either way

sensors:
  penicillin: &fermenter          # a sensor has the name of its column in the lab's results
    unit: g/L
    limits: [0, null]             # no estimate goes below zero
    topic: "plant/{asset}/data"   # {"time": "...", "batch": "B1-07", "temperature": 298.1, ...}
    period: 30m                   # one estimate every half hour
    batch: batch                  # the field that names the batch
    inputs:
      batch_age:                  # hours since the batch began; needs no probe
      temperature: {range: [273, 373]}   # K; a reading outside its range is a fault of the probe
      ph: {range: [0, 14]}
      do: {range: [0, 120]}       # dissolved oxygen, percent of saturation
      co2: {range: [0, null]}     # mmol/L
      feed: {range: [0, null]}    # L/h
    derived:
      fed: total(feed)            # glucose solution given since the batch began
      co2_level: mean(co2, 4h)    # the analyser is noisy
    lab:
      topic: "plant/{asset}/lab"  # {"time": "<when drawn>", "penicillin": 1.21, "biomass": 12.3, ...}
      every: 12h
      delay: 4h                   # used wherever a file has no `reported` column
    model: {kind: gbrt}           # boosted trees; leave this out to have a model chosen for you
    # bias: {kind: ewma, weight: 0.5}    # the correction from lab results is otherwise chosen in training

  # The same settings, with a model of their own. A key under `<<` would replace the one above.
  substrate:
    <<: *fermenter
  biomass:
    <<: *fermenter
