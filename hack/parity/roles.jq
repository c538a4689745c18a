# Turns the outputs of roles.sh for the newest version and for another into the other's file in bootstrap/.
# With the newest alone, it writes all its objects.
def flow:
  if type == "object" then "{" + ([to_entries[] | select(.value != {}) | "\(.key): \(.value | flow)"] | join(", ")) + "}"
  elif type == "array" then "[" + (map(flow) | join(", ")) + "]"
  elif test("^[A-Za-z][A-Za-z0-9./-]*$") and . != "true" then .
  else tojson end;
def ids: [to_entries[] | .key as $kind | .value[].metadata | "\($kind)/\(.namespace // "")/\(.name)"];

(if length > 1 then first else {} end) as $newest | last |
if $newest == {} then
  "# Kubernetes' default roles and bindings. `make record` writes this file from a running kube-apiserver.",
  "# The label and the annotation that they all have are added when it is loaded."
else
  "# How this version's default roles and bindings differ from roles.yaml. `make record` writes this file.",
  "absent:", "- " + (($newest | ids) - ids)[]
end,
(to_entries[] | "\(.key):", ((.value - ($newest[.key] // []))[]
  | "- metadata: " + (.metadata | flow),
    (select(.aggregationRule) | "  aggregationRule: " + (.aggregationRule | flow)),
    (select(.rules) | "  rules:", "  - " + (.rules[] | flow)),
    (select(.roleRef) | "  roleRef: " + (.roleRef | del(.apiGroup) | flow)),
    (select(.subjects) | "  subjects: " + (.subjects | flow))))
