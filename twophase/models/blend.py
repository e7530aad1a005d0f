from twophase.models.prior import PriorCorrection


class BlendedCorrection(PriorCorrection):
    method = "blend"
