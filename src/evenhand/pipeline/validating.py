"""All that can be known of an audit file without its data or its secrets."""

from pathlib import Path

from evenhand.audit_file.secrets import expand_variables
from evenhand.audit_file.yaml_file import extend, read_yaml
from evenhand.data_contracts.evidence import check_of
from evenhand.data_contracts.expectations import require_known
from evenhand.errors import RefusedError
from evenhand.monitoring.destinations import require_valid_destinations
from evenhand.pipeline.loading import AuditFile, parse_audit


def validate_file(path: Path, alerts: bool = False) -> AuditFile:
    """A key with an unset variable is checked as written. To send `alerts`, theirs must be set."""
    try:
        written = extend(read_yaml(path), path)
        unset = [key for key, value in written.items() if not _is_set(value)]
        file = parse_audit(written, path, str(path), set(unset) - ({"notify"} if alerts else set()))
        require_valid_destinations(file.audit.notify, str(path))
        if listed := [given for contract in file.contracts for given in contract.expectations]:
            require_known([check_of(given, ()) for given in listed])
    except RefusedError as error:
        raise error if str(path) in str(error) else RefusedError(f"{path}: {error}") from None
    return file


def _is_set(value: object) -> bool:
    try:
        expand_variables(value)
    except RefusedError:
        return False
    return True
