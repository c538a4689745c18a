# Turns the /openapi/v2 of each version, slurped with the newest last, into olderapi/schemas.json: how the older ones differ.
# Each input is {minor, definitions}.
def differences($new):
  . as $old | ($old.properties // {}) as $fields | {
    unknown: (($new.properties // {} | keys) - ($fields | keys) | select(length > 0) // null),
    required: (if $old.required == $new.required then null else $old.required // [] end),
    enums: ($fields | with_entries(select($new.properties[.key] and .value.enum != $new.properties[.key].enum) | .value |= (.enum // []))
      | select(length > 0) // null)
  } | with_entries(select(.value));

last.definitions as $newest | "{", (.[:-1] | map("\"\(.minor)\": {" + ([
  .definitions | to_entries[] | .key as $name | select($newest[$name]) | .value | differences($newest[$name]) | select(length > 0)
  | "\n  \"\($name)\": \(tojson)"] | join(",")) + "\n}") | join(",\n")), "}"
