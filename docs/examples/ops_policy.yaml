# The action policy of openai_guard.py. Each action is the name of one of ops_server.py's tools.
policy_id: delegatic://examples/ops
agents: [responder]
allow_actions: [service_status, restart_service]
approval_actions: [restart_service]
require_approval_by: [operator-1]
