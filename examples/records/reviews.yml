name: reviews
description: Counts the distinct sentences of product reviews.
actions:
  - name: sentences
    kind: tool
    impl: split_sentences
    guard: {condition: len(source.text) > 0}
    context_scope: {observe: [source.text]}
    schema: {sentence: string!}

  - name: distinct
    kind: tool
    impl: drop_repeats
    granularity: file
    dependencies: sentences
    context_scope: {observe: [sentences.sentence]}

  - name: totals
    kind: tool
    impl: count_sentences
    granularity: file
    dependencies: distinct
    context_scope: {observe: [distinct.sentence, source.stars]}
