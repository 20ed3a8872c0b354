"""The International Clinical Diabetic Retinopathy scale."""

GRADES = ("none", "mild", "moderate", "severe", "proliferative")
REFERABLE = 2  # this grade and those above it
PICTURE_SIZE = 448  # that the shipped graders read
OCTA_SHAPE = (8, 56, 56)  # that CAPT-DR pools a volume to
