"""The International Clinical Diabetic Retinopathy scale."""

GRADES = ("none", "mild", "moderate", "severe", "proliferative")
REFERABLE = 2  # this grade and those above it need referral
PICTURE_SIZE = 448  # the input size of the shipped graders
OCTA_SHAPE = (8, 56, 56)  # CAPT-DR pools every volume to this shape
