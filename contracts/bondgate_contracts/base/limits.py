"""Every fixed limit. `docs/limits.md` lists them for users."""

from typing import Final

ITEMS_MAX: Final = 500
ITEM_CHARS_MAX: Final = 10_000
LABELS_MAX: Final = 20
NOTE_CHARS_MAX: Final = 2_000
TITLE_CHARS_MAX: Final = 512
COLLECTION_CHARS_MAX: Final = 100
EDITION_AHEAD_SECONDS_MAX: Final = 86_400
RECIPIENTS_MAX: Final = 100
QUORUM_MAX: Final = 16
APPROVALS_MAX: Final = 32
MESSAGES_PER_TOUCH_MAX: Final = 10_000
ASSERTION_FIELD_BYTES_MAX: Final = 1_024
PRECEDENTS_MAX: Final = 16
RULE_FILES_MAX: Final = 20
RULE_REASON_CHARS_MAX: Final = 120
DECISION_SECONDS_MAX: Final = 4
FINDINGS_PER_ITEM_MAX: Final = 20
PAGE_SIZE: Final = 200
# A session that reads a new bond every minute for a month has read 44,640.
SOURCES_MAX: Final = 50_000
SOURCES_PER_EVENT: Final = 5_000
BONDS_PER_BATCH: Final = 100
PHRASE_WORDS_MAX: Final = 2_000
SESSION_RECEIVERS_MAX: Final = 64

# Sized so that the largest candidate, with its evidence and after base64, fits one bus message.
CANDIDATE_BYTES_MAX: Final = 5_500_000
BUS_PAYLOAD_BYTES: Final = 8 * 2**20
# NATS counts headers against its payload limit, and disconnects a client that exceeds it.
LARGE_MESSAGE_BYTES_MAX: Final = BUS_PAYLOAD_BYTES - 4096
SMALL_MESSAGE_BYTES_MAX: Final = 512 * 2**10
# Timeouts allow for a link as slow as this, on which the largest message takes under three minutes.
LINK_BYTES_PER_SECOND_MIN: Final = 50_000
TRANSIT_SECONDS_MAX: Final = 170
INPUT_FILE_BYTES_MAX: Final = 16 * 2**20
CONFIG_FILE_BYTES_MAX: Final = 2**20
TEXT_LINES_MAX: Final = 500_000
# Keys count as values. The most items, with the most labels, have 15,500.
ITEM_YAML_VALUES_MAX: Final = 20_000
YAML_VALUES_MAX: Final = 100_000
IGNORE_FILE_LINES_MAX: Final = 20_000
# A step is a token that the Markdown parser makes, or a line that it visits.
MARKDOWN_STEPS_MAX: Final = 1_000_000
DOCUMENT_ITEMS_MAX: Final = 20_000
# Headings repeat in each item, so a document's items can be much larger than its file.
DOCUMENT_CHARS_MAX: Final = 20_000_000
DOCUMENT_PATH_CHARS_MAX: Final = 500

LEASE_SECONDS_MIN: Final = 30
LEASE_SECONDS_MAX: Final = 3600
SIGNING_DELAY_SECONDS_MAX: Final = 3600
# The longest time from the end of a review to the end of its lease.
RELEASE_SECONDS_MAX: Final = SIGNING_DELAY_SECONDS_MAX + LEASE_SECONDS_MAX
CLOCK_SKEW_SECONDS: Final = 5
REQUEST_AGE_SECONDS_MAX: Final = 30
LONG_POLL_SECONDS_MAX: Final = 5
CANDIDATE_WAIT_SECONDS_MAX: Final = 7 * 86_400

ARGUMENTS_BYTES_MAX: Final = 2**20
ACTIONS_PER_POLICY_MAX: Final = 1_000
RULES_PER_POLICY_MAX: Final = 2_000
PATTERN_CHARS_MAX: Final = 1_000
PATTERN_EXPANDED_CHARS_MAX: Final = 100_000
MATCH_SECONDS_MAX: Final = 0.1
ARGUMENT_CHECK_SECONDS_MAX: Final = 0.5
PATH_CHARS_MAX: Final = 4_096
LOGGED_ARGUMENTS_MAX: Final = 20
LOGGED_CHARS_MAX: Final = 1_000
GRANT_SECONDS_MAX: Final = 30 * 86_400
BLOCK_SECONDS_MAX: Final = 365 * 86_400
PENDING_ACTIONS_MAX: Final = 100
NESTING_MAX: Final = 64

ORG_LEVELS_MAX: Final = 50
ORGS_UNDER_ROOT_MAX: Final = 10_000
ORG_MEMBERS_MAX: Final = 1_000
# So that an event holds the old policy, the new one and the signed change.
ORG_POLICY_BYTES_MAX: Final = 64 * 2**10
ORG_METADATA_MAX: Final = 32
# Long enough for a passkey's touch.
ORG_CHANGE_AGE_SECONDS_MAX: Final = 600
GOAL_CHARS_MIN: Final = 8

QUERY_CHARS_MAX: Final = 1_000
HITS_DEFAULT: Final = 5
HITS_MAX: Final = 50
# Hosts cut a tool's result at about 50,000 characters, and some count its text and its structured copy together.
RESULT_CHARS_DEFAULT: Final = 24_000
SEARCH_RESULT_CHARS_MAX: Final = 45_000
LAPSE_WARNING_SECONDS_MAX: Final = 7 * 86_400

# So that the report of a recall fits one message.
REPORTED_BONDS_MAX: Final = 100_000
FOUND_MAX: Final = 1_000
EVIDENCE_FILE_BYTES_MAX: Final = 256 * 2**20
A2A_BODY_BYTES_MAX: Final = 2**20
A2A_WAITS_PER_CALLER_MAX: Final = 100
DROPS_RECORDED_PER_MINUTE: Final = 600

RELEASE_SIGNATURES_MAX: Final = 256
# So that the record of a change fits one event.
CHANGES_PER_EVENT: Final = 30
CHANGE_CHARS_MAX: Final = 600

ENROLMENT_LINK_SECONDS: Final = 86_400
SIGN_IN_SECONDS: Final = 600
TOUCH_SECONDS: Final = 300
SESSIONS_PER_PASSKEY_MAX: Final = 16
DECISIONS_PER_SESSION_MAX: Final = 8

# The console's search form must fit the longest item, at up to 12 bytes a character once percent-encoded.
FORM_BYTES_MAX: Final = 128 * 2**10
FORM_FIELDS_MAX: Final = ITEMS_MAX + 10
WORDS_PER_PAGE_MAX: Final = 40_000

PENDING_BONDS_MAX: Final = 1_000
REQUESTS_PER_SECOND: Final = 2_000
# At one worker, for all callers together.
REQUESTS_IN_FLIGHT_MAX: Final = 4_096
REQUEST_BYTES_IN_FLIGHT_MAX: Final = 32 * 2**20
# Messages that one sender may have queued in a shared stream. This bounds how long it can delay other senders.
WAITING_PER_SENDER_MAX: Final = 256
# Revocations that wait for their key. Many would fill the consumer's 1,000 places, and so hold all others back.
UNKNOWN_KEY_WAITING_MAX: Final = 128
UNKNOWN_KEY_WAIT_SECONDS_MAX: Final = 86_400
STREAM_MESSAGES_MAX: Final = 2_000_000
EVENTS_PER_MESSAGE_MAX: Final = 256
