"""The ways in which S3's credentials are given, against a double of S3 and STS."""

import json
import time

from fake_aws import FakeAws, expiry
from kpack_test import compiled_in
from remote_fixture import RemoteTest


class Credentials(RemoteTest):
    def setUp(self):
        super().setUp()
        self.aws = self.stack.enter_context(FakeAws())
        self.stack.callback(self.aws.shutdown)
        self.environment |= {"KPACK_REMOTE": "s3://kernels/x", "AWS_ENDPOINT_URL": self.aws.url}

    def signer(self, **env):
        """The key and the token with which doctor writes and reads, and where it says that they come from."""
        self.aws.signers.clear()
        source = self.doctor(0, **env)["credentials"]
        (only,) = set(self.aws.signers)
        return *only, source

    def use_web_identity(self):
        token = self.write("token", "jwt.secret+1\n")
        self.environment |= {"AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ROLE_ARN": "arn:aws:iam::1:role/a"}

    def test_profiles_in_both_files_however_they_are_saved(self):
        credentials = "[default]\naws_access_key_id=one\naws_secret_access_key=one-secret\n"
        config = "# Ours\n[profile work]\ns3 =\n  aws_access_key_id = no\naws_access_key_id = two\n"
        config += "aws_secret_access_key = two-secret\naws_session_token = t/=\n"
        for save in (str, lambda text: "\ufeff" + text.replace("\n", " \r\n").replace("aws_", "AWS_")):
            self.write(".aws/credentials", save(credentials))
            self.write(".aws/config", save(config))
            self.assertEqual(self.signer(), ("one", None, "the profile 'default'"))
            self.assertEqual(self.signer(AWS_PROFILE="work"), ("two", "t/=", "the profile 'work'"))
        self.assertEqual(self.signer(AWS_ACCESS_KEY_ID="three", AWS_SECRET_ACCESS_KEY="three-secret")[0], "three")
        self.costs_one_warning("profile 'absent' is in neither", AWS_PROFILE="absent")

    def test_a_process_and_a_role_that_is_assumed_with_its_keys(self):
        keys = {
            "Version": 1,
            "AccessKeyId": "p",
            "SecretAccessKey": "p-secret",
            "SessionToken": "t",
            "Expiration": expiry(900),
        }
        self.write("my keys.json", json.dumps(keys))
        config = (
            '[default]\ncredential_process = cat "my keys.json"\n[profile broken]\ncredential_process = echo secret\n'
        )
        self.write(".aws/config", config + "[profile role]\nrole_arn = arn:r\nsource_profile = default\n")
        self.assertEqual(self.signer(), ("p", "t", "the credential_process of the profile 'default'"))
        self.assertEqual(self.signer(AWS_PROFILE="role")[0], "role1")
        self.assertEqual(
            [self.aws.forms[0][key] for key in ("Action", "RoleArn", "signer")], ["AssumeRole", "arn:r", "p"]
        )
        self.costs_one_warning("credential_process has failed", AWS_PROFILE="broken")
        self.keeps_secret("secret", AWS_PROFILE="broken")

    def test_a_web_identity_fills_and_reads_a_bucket_that_it_may_not_list(self):
        self.use_web_identity()
        self.assertEqual(self.replica(), ("abc", []))
        self.assertEqual([form["WebIdentityToken"] for form in self.aws.forms], ["jwt.secret+1"])
        reader = {"KPACK_REMOTE_KEY_FILE": "fleet.pub"}
        self.assertEqual(self.replica(**reader), ("", []))
        self.assertEqual(self.replica(**reader, FAKE_CUDA_DEVICES="89", KPACK_REMOTE_PROGRAM="new"), ("abc", []))
        self.assertEqual(self.counts(), {"misses": 4})  # The module's variables have a unit too.
        self.write("token", "stale.secret")
        self.costs_one_warning("STS.* denied access .*InvalidIdentityToken")
        self.keeps_secret("secret")

    def after_a_pause(self, change):
        self.use_web_identity()
        with self.paused(
            "init", f"open={self.code}", "load=one", "kernel=a", "pause", "kernel=b", env={"KPACK_GUESSES": "0"}
        ):
            self.write("new", "jwt.2").replace(self.folder / "token")
            change()
        self.assertEqual((compiled_in(self.log), "warning" in self.log), (["a", "b"], False), self.log)
        self.assertEqual(self.aws.forms[-1]["WebIdentityToken"], "jwt.2")
        self.assertNotEqual(self.aws.signers[-1][0], "role1")

    def test_keys_are_renewed_before_they_expire(self):
        self.aws.life = 4
        self.after_a_pause(lambda: time.sleep(2.1))

    def test_keys_that_are_refused_are_replaced(self):
        self.after_a_pause(lambda: self.aws.revoked.add("role1"))

    def test_credentials_that_kpack_does_not_fetch_are_no_reason_to_go_anonymous(self):
        self.costs_one_warning("credential_process", AWS_CONTAINER_CREDENTIALS_FULL_URI=self.aws.url)
        self.write(".aws/config", "[default]\nsso_session = ours\n")
        self.costs_one_warning("single sign-on")
        self.assertEqual(self.aws.signers + self.aws.forms, [])

    def test_a_busy_server_is_asked_again(self):
        self.use_web_identity()
        for statuses in ([429, 500], [502, 503], [504, 408], [400]):
            self.aws.statuses = statuses
            self.assertEqual((self.doctor(0)["outcome"], self.aws.statuses), ("ok", []))

    def test_the_profiles_services_name_the_endpoint(self):
        del self.environment["AWS_ENDPOINT_URL"]
        profile = f"[default]\nservices = ours\nendpoint_url = {self.aws.url}/other\n"
        profile += "aws_access_key_id = one\naws_secret_access_key = one-secret\n"
        self.write(".aws/config", f"{profile}[services ours]\ns3 =\n  endpoint_url = {self.aws.url}/own\n")
        self.doctor(0)
        self.assertEqual({path.split("/")[1] for path in self.aws.objects}, {"own"})
        self.write(".aws/config", profile)
        self.costs_one_warning(r"\[services ours\], which is not in")
