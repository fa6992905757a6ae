# Flank wear of a turning insert, from the cutting forces.
#
#   softsensor simulate turning --out tools
#   softsensor simulate turning --out faster --seed 2 --batches 3 --speed 235 250
#   softsensor train config/turning.yaml tools/data.csv --lab tools/lab.csv
#   softsensor replay config/turning.yaml faster/data.csv --lab faster/lab.csv

mqtt: {url: "mqtt://127.0.0.1:1883"}

sensors:
  wear:
    unit: mm
    limits: [0, null]
    reach: 0.3                    # also report the time left until the insert is worn out
    topic: "shop/{asset}/forces"  # {"time": "...", "tool": "T1-07", "speed": 200, "fx": 812.4, ...}
    period: 1s
    batch: tool                   # a new name is a new insert, which inherits nothing from the last
    running: fx > 20              # out of the cut there is no estimate
    inputs:
      speed:                      # m/min
      feed:                       # mm/rev
      depth:                      # mm
      fx:                         # mean force along the cutting speed, N
      fy:                         # along the feed
      fz:                         # radial
    derived:                      # depth and hardness scale all three forces, and cancel in a ratio
      fy_fx: fy / fx
      fz_fx: fz / fx
    lab:
      topic: "shop/{asset}/wear"  # the microscope: {"time": "<when the pass ended>", "wear": 0.14}
      every: 1m
      delay: 30s
    model: {kind: pls}            # add `vip: 0.8` to drop the inputs that matter least, and refit
