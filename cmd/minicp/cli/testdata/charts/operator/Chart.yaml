apiVersion: v2
name: operator
version: 0.1.0
description: An operator that writes its own Secret, with all three kinds of webhook and an APIService.
