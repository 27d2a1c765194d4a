"""The keys under `impact_table`."""

from datetime import date

from pydantic import Field

from evenhand.settings import Label, Settings, Share


class SummarySettings(Settings):
    """What the public summary must say, and the data cannot. It names whatever is missing."""

    tool: Label | None = None
    """The tool that was audited."""
    auditor: Label | None = None
    distributed_on: date | None = None
    """When the tool began to be used."""
    source: Label | None = None
    """What the data is and where it came from. For test data, also why it was used."""
    left_out_because: Label | None = None
    """The auditor's reason for leaving small categories out of the ratios."""


class ImpactSettings(Settings):
    leave_out_below: Share = Field(0, le=0.02)
    """Categories below this share of all the data get no impact ratio."""
    summary: SummarySettings | None = None
    """Write summary.html, the public summary of Local Law 144."""
