# Moisture, protein and fat in a stream of meal, from near-infrared spectra.
#
#   softsensor simulate nir --out lots
#   softsensor simulate nir --out new-lots --seed 2 --batches 5
#   softsensor train config/nir.yaml lots/data.csv --lab lots/lab.csv
#   softsensor replay config/nir.yaml new-lots/data.csv --lab new-lots/lab.csv

mqtt: {url: "mqtt://127.0.0.1:1883"}

sensors:
  moisture: &analyser
    unit: "%"
    limits: [0, 100]
    topic: "mill/{asset}/spectrum"   # with no `period`, each spectrum gets one estimate
    batch: batch                     # the lot; validation holds out whole lots
    inputs:
      nir:
        spectrum:
          columns: "nir_*"           # nir_1100, nir_1110, ... in files
          bands: [[1150, 2450]]      # the wavelengths to keep, in nm
          derivative: 1              # Savitzky-Golay; removes the baseline
          window: 7
          snv: true                  # removes the scatter that comes with particle size
    lab:
      topic: "mill/{asset}/lab"
      every: 5m
      delay: 30m
    model: {kind: pls, scale: false} # the channels share a unit, so scaling would only lift the noisy ones

  # One model for each constituent. For one joint model (PLS2), remove these two and
  # give the sensor above `targets: [moisture, protein, fat]`.
  protein:
    <<: *analyser
  fat:
    <<: *analyser
