name: moods
description: Has a model read the mood of each review, and a person check the unhappy ones.
actions:
  - name: mood
    model_name: smol
    prompt: |
      A customer gave {{ source.stars }} stars and wrote this review.
      Say whether the customer is happy or unhappy.
    context_scope: {observe: [source.stars, source.text]}
    schema: {mood: {type: string!, enum: [happy, unhappy]}}
    on_schema_mismatch: reprompt

  - name: check
    kind: hitl
    hitl: {instructions: "Is this customer really unhappy?"}
    guard: {condition: mood.mood == "unhappy", on_false: skip}
    context_scope: {observe: [source.text, mood.mood]}
