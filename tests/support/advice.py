from evenhand.analyses.study.recommendation import recommendation


def advice_of(view):
    """The course that a study recommends, in full."""
    return next(lead.item for lead in recommendation(view) if lead.topic == "remedy")
