//! Checks an ID token, and reads from it who signed in.

use countersign_record::{Time, grammar::LABEL, schema::Provider};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation, errors::ErrorKind};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// How far the provider's clock may be from ours.
const LEEWAY_SECONDS: f64 = 60.0;
const NOT_OURS: Error = Error::Unauthenticated("the provider's ID token is meant for another client");
const BADLY_SIGNED: Error =
    Error::Unauthenticated("the provider's ID token is not signed by a key that it publishes");

pub(in crate::access) struct Identity {
    pub subject: String,
    pub name: Option<String>,
    /// It is an email address that the provider has verified.
    pub is_name_verified: bool,
    pub groups: Groups,
}

#[derive(Debug, PartialEq)]
pub(in crate::access) enum Groups {
    Listed(Vec<String>),
    Absent,
    /// Above 200, Entra only says where they could be looked up.
    TooMany,
}

/// Of a token that has passed every check.
pub(super) struct Claims(Map<String, Value>);

pub(super) fn header(token: &str) -> Result<Header> {
    let header =
        jsonwebtoken::decode_header(token).ok().filter(|it| it.alg.family() != AlgorithmFamily::Hmac);
    header.ok_or(Error::Unauthenticated("the provider's ID token is not signed with RSA, ECDSA or EdDSA"))
}

impl Claims {
    pub fn verify(
        token: &str,
        header: &Header,
        keys: &[DecodingKey],
        provider: &Provider,
        nonce: Option<&str>,
        now: Time,
    ) -> Result<Claims> {
        let mut validation = Validation::new(header.alg);
        validation.set_audience(&[&provider.client_id]);
        validation.set_required_spec_claims(&["aud"]);
        // The library would read the system's clock.
        validation.validate_exp = false;
        let attempt = |key| match jsonwebtoken::decode(token, key, &validation) {
            Ok(decoded) => Some(Ok(Claims(decoded.claims))),
            Err(error) => {
                matches!(error.kind(), ErrorKind::InvalidAudience | ErrorKind::MissingRequiredClaim(_))
                    .then_some(Err(NOT_OURS))
            }
        };
        let claims = keys.iter().find_map(attempt).unwrap_or(Err(BADLY_SIGNED))?;
        let (seconds, now) = (|name| claims.get(name).and_then(Value::as_f64), now.ms() as f64 / 1000.0);
        let refuse = |why| Err(Error::Unauthenticated(why));
        if claims.text("iss") != Some(&provider.issuer) {
            return refuse("the provider's ID token is from another issuer");
        }
        if claims.text("azp").is_some_and(|party| party != provider.client_id) {
            return Err(NOT_OURS);
        }
        if seconds("exp").is_none_or(|end| end + LEEWAY_SECONDS <= now) {
            return refuse("the provider's ID token has expired; check its clock and the server's");
        }
        if seconds("nbf").is_some_and(|start| start - LEEWAY_SECONDS > now) {
            return refuse("the provider's ID token is not valid yet; check its clock and the server's");
        }
        if nonce.is_some() && claims.text("nonce") != nonce {
            return refuse("the provider's ID token is from another sign-in");
        }
        Ok(claims)
    }

    pub fn lack_profile(&self, provider: &Provider) -> bool {
        self.get(&provider.name_claim).is_none() || self.groups(provider) == Groups::Absent
    }

    /// From the UserInfo endpoint. What the ID token says stands.
    pub fn add(&mut self, mut more: Map<String, Value>) -> Result<()> {
        if more.get("sub") != self.get("sub") {
            return Err(Error::Unauthenticated(
                "the provider's claims are about someone else than its ID token",
            ));
        }
        more.append(&mut self.0);
        self.0 = more;
        Ok(())
    }

    pub fn identity(&self, provider: &Provider) -> Result<Identity> {
        let subject = self.text("sub").filter(|subject| LABEL.accepts(subject));
        let verified = self.get("email_verified").and_then(Value::as_bool);
        // Google has no name but the address.
        let is_address = provider.name_claim == "email"
            || self.text(&provider.name_claim).is_none() && verified == Some(true);
        let name = if is_address {
            self.text("email").filter(|_| verified != Some(false))
        } else {
            self.text(&provider.name_claim)
        };
        Ok(Identity {
            subject: subject
                .ok_or(Error::Unauthenticated("the provider's ID token has no usable subject"))?
                .into(),
            name: name.map(|name| name.trim().into()),
            is_name_verified: is_address && verified == Some(true),
            groups: self.groups(provider),
        })
    }

    fn groups(&self, provider: &Provider) -> Groups {
        let elsewhere = self.get("_claim_names").and_then(|names| names.get(&provider.groups_claim));
        match self.get(&provider.groups_claim) {
            Some(Value::Array(all)) => {
                Groups::Listed(all.iter().filter_map(Value::as_str).map(Into::into).collect())
            }
            Some(Value::String(only)) => Groups::Listed(vec![only.clone()]),
            _ if elsewhere.is_some() => Groups::TooMany,
            _ => Groups::Absent,
        }
    }

    /// By its name, which may be a URL, or else by a path such as `realm_access.roles`.
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).or_else(|| {
            let mut path = name.split('.');
            let first = self.0.get(path.next()?)?;
            path.try_fold(first, |value, name| value.get(name))
        })
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claims(json: Value) -> Claims {
        Claims(serde_json::from_value(json).unwrap())
    }

    #[test]
    fn groups_are_found_where_providers_put_them() {
        let one = || Groups::Listed(vec!["it".into()]);
        for (claim, json, expected) in [
            ("groups", json!({ "groups": ["it", 7] }), one()),
            ("groups", json!({ "groups": "it" }), one()),
            ("realm_access.roles", json!({ "realm_access": { "roles": ["it"] } }), one()),
            ("https://example.com/groups", json!({ "https://example.com/groups": ["it"] }), one()),
            ("groups", json!({ "_claim_names": { "groups": "src1" } }), Groups::TooMany),
            ("groups", json!({ "groups": null }), Groups::Absent),
        ] {
            assert_eq!(
                claims(json).groups(&Provider { groups_claim: claim.into(), ..Provider::default() }),
                expected
            );
        }
    }

    #[test]
    fn an_unverified_address_names_nobody() {
        let provider = Provider { name_claim: "email".into(), ..Provider::default() };
        let name = |verified: bool| {
            claims(json!({ "sub": "1", "email": "a@example.com", "email_verified": verified }))
                .identity(&provider)
                .unwrap()
                .name
        };
        assert_eq!([name(true), name(false)], [Some("a@example.com".into()), None]);
    }

    #[test]
    fn user_info_adds_to_the_same_subject_and_overrides_nothing() {
        let mut ours = claims(json!({ "sub": "1", "name": "signed" }));
        assert!(ours.add(claims(json!({ "sub": "2", "groups": "theirs" })).0).is_err());
        ours.add(claims(json!({ "sub": "1", "name": "unsigned", "groups": "it" })).0).unwrap();
        assert_eq!([ours.text("name"), ours.text("groups")], [Some("signed"), Some("it")]);
    }
}
