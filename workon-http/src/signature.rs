//! Webhook signatures: HMAC-SHA256, in hex.

use aws_lc_rs::hmac;
use secrecy::{ExposeSecret, SecretString};

/// The signature of a body.
pub fn sign(secret: &SecretString, body: &[u8]) -> String {
    hex::encode(hmac::sign(&key(secret), body))
}

/// Whether that is the body's signature, in constant time. An empty secret verifies nothing.
pub fn verify(secret: &SecretString, body: &[u8], signature: &str) -> bool {
    !secret.expose_secret().is_empty()
        && hex::decode(signature.trim())
            .is_ok_and(|tag| hmac::verify(&key(secret), body, &tag).is_ok())
}

fn key(secret: &SecretString) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in GitHub's documentation.
    const SECRET: &str = "It's a Secret to Everybody";
    const TAG: &str = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

    #[test]
    fn only_the_right_signature_verifies() {
        let unkeyed = sign(&"".into(), b"Hello, World!");
        for (secret, body, signature, valid) in [
            (SECRET, "Hello, World!", TAG, true),
            (SECRET, "Hello, World!", &TAG.to_uppercase(), true),
            (SECRET, "Hello, World?", TAG, false),
            (SECRET, "Hello, World!", &TAG[..32], false),
            (SECRET, "Hello, World!", "", false),
            (SECRET, "Hello, World!", "not hex", false),
            ("another", "Hello, World!", TAG, false),
            ("", "Hello, World!", &unkeyed, false),
        ] {
            assert_eq!(verify(&secret.into(), body.as_bytes(), signature), valid, "{signature}");
        }
        assert_eq!(sign(&SECRET.into(), b"Hello, World!"), TAG);
    }
}
