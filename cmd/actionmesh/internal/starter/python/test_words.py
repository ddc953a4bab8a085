from worker import words


def test_words(blocking_mesh):  # the fixture is a real broker, for this test alone
    blocking_mesh.serve(words)
    assert list(blocking_mesh.stream("words", {"text": "one two"})) == ["one", "two"]
