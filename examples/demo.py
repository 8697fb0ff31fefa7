"""Which of ten baseline measurements predict the progress of diabetes? Run by `make demo`."""

from pathlib import Path

import bambi as bmb
from sklearn.datasets import load_diabetes

from bayesselect import ProjectionPredictive, plot_compare, quiet_fit, select

output = Path("demo-output")
output.mkdir(exist_ok=True)

# The same patients as a real file would hold them: with an ID, labels, gaps and a stray value.
patients = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progress"})
patients = patients.assign(patient_id=patients.index, sex=patients.sex.map({1: "A", 2: "B"}))
patients.loc[::9, "bmi"] = None
patients.loc[17, "bp"] = -999

report = select(patients, "progress")
print(report)
report.plot_effects().savefig(output / "effects.png")
print("Saved", output / "effects.png", "and", report.to_html(output / "report.html"))

print("\nThe same question of a Bambi model. Fitting it...")
data = load_diabetes(as_frame=True).frame
model = bmb.Model("target ~ age + sex + bmi + bp + s1 + s2 + s3 + s4 + s5 + s6", data)
ppi = ProjectionPredictive(model, quiet_fit(model))
ppi.project()

print(ppi.compare(round_to=1))
print("Chosen terms:", ", ".join(ppi.select().term_names))
plot_compare(ppi.compare(min_model_size=1)).savefig(output / "projection.png")
print("Saved", output / "projection.png")
