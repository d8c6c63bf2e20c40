//! The console's cookies. No script can read them, and the API accepts none of them.

use std::time::Duration;

use axum::{
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use cookie::SameSite;

pub(super) struct Cookie {
    name: &'static str,
    same_site: SameSite,
    /// Without one, it lasts until the browser closes.
    lifetime: Option<Duration>,
}

/// The bearer token. It is lax, so that a link in a ticket or a chat opens signed in.
pub(super) const SESSION: Cookie = Cookie { name: "countersign", same_site: SameSite::Lax, lifetime: None };
/// The reason for forensic reads. It is strict, so that no other site's link makes one.
pub(super) const REASON: Cookie = Cookie {
    name: "countersign-reason",
    same_site: SameSite::Strict,
    lifetime: Some(Duration::from_secs(30 * 60)),
};
/// A sign-in that is under way at the provider, and the page that it began on.
pub(super) const TICKET: Cookie = Cookie { name: "countersign-ticket", ..NEXT };
pub(super) const NEXT: Cookie = Cookie {
    name: "countersign-next",
    same_site: SameSite::Lax,
    lifetime: Some(Duration::from_secs(10 * 60)),
};

/// The cookies of one request.
#[derive(Clone)]
pub(super) struct Jar {
    sent: Vec<HeaderValue>,
    secure: bool,
}

impl Jar {
    pub fn new(headers: &HeaderMap, secure: bool) -> Jar {
        Jar { sent: headers.get_all(header::COOKIE).iter().cloned().collect(), secure }
    }

    /// The request's `Cookie` headers.
    pub fn lines(&self) -> &[HeaderValue] {
        &self.sent
    }

    pub fn get(&self, cookie: &Cookie) -> Option<String> {
        let name = self.name(cookie);
        let lines = self.sent.iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let found = lines.flat_map(cookie::Cookie::split_parse).flatten().find(|it| it.name() == name)?;
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(found.value()).ok()?).ok()
    }

    pub fn set(&self, response: Response, cookie: &Cookie, value: &str) -> Response {
        self.write(response, cookie, value, cookie.lifetime)
    }

    pub fn remove(&self, response: Response, cookie: &Cookie) -> Response {
        self.write(response, cookie, "", Some(Duration::ZERO))
    }

    fn write(&self, mut response: Response, cookie: &Cookie, value: &str, age: Option<Duration>) -> Response {
        let mut written = cookie::Cookie::build((self.name(cookie), BASE64_URL_SAFE_NO_PAD.encode(value)))
            .path("/")
            .http_only(true)
            .secure(self.secure)
            .same_site(cookie.same_site)
            .build();
        written.set_max_age(age.and_then(|age| age.try_into().ok()));
        let line = HeaderValue::try_from(written.to_string()).expect("it is all ASCII");
        response.headers_mut().append(header::SET_COOKIE, line);
        response
    }

    /// The prefix keeps a sibling domain from setting it.
    fn name(&self, cookie: &Cookie) -> String {
        format!("{}{}", if self.secure { "__Host-" } else { "" }, cookie.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn over_https_a_cookie_is_secure_and_bound_to_its_host() {
        let response = Jar::new(&HeaderMap::new(), true).set(Response::default(), &REASON, "a; b=ü");
        let line = response.headers()[header::SET_COOKIE].to_str().unwrap();
        let (pair, attributes) = line.split_once("; ").unwrap();
        assert_eq!(attributes, "HttpOnly; SameSite=Strict; Secure; Path=/; Max-Age=1800");

        let read = |pair: &str| {
            let line = HeaderValue::from_bytes(format!("other=ü; {pair}").as_bytes()).unwrap();
            Jar::new(&HeaderMap::from_iter([(header::COOKIE, line)]), true).get(&REASON)
        };
        assert_eq!(read(pair).as_deref(), Some("a; b=ü"));
        assert_eq!(read(pair.strip_prefix("__Host-").unwrap()), None);
    }
}
