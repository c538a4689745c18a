tag: "1"
members: 2
