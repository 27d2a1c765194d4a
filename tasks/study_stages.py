"""The stages that need scikit-learn and fairlearn, which a plain audit does not wait for."""

from evenhand.pipeline import retraining, study
from evenhand.tasks.stage import Stage

train = Stage("train", study.train_model)
hold_out = Stage("predict", study.held_out_decisions)
mitigate = Stage("mitigate", study.mitigate)
find_champion = Stage("find champion", retraining.find_champion)
compare = Stage("compare", retraining.compare)
