from guardlab.guards.hosted.endpoint import Endpoint


def test_the_record_holds_digests_of_the_body_and_the_query():
    def described(policy, tenant):
        body = {"input": "{text}", "policy": policy}
        return Endpoint(url=f"http://127.0.0.1:9/check?tenant={tenant}", body=body, harmful_path="flagged").describe()

    record = described("zorblat", "quux")
    assert "zorblat" not in str(record) and "quux" not in str(record)
    assert described("other", "quux") != record != described("zorblat", "other")
