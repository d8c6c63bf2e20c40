//! What is made of one request.

use countersign_classify::Step;
use countersign_record::{
    Signals,
    grammar::{OPERATION, RESOURCE},
    schema::{Effect, Signal},
};
use http::Method;

use crate::Request;

const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];

pub struct Route {
    /// It has no destination, which the credential gives.
    pub step: Step,
    /// The method and, if a table or a document has one, the template. None of it is the agent's text.
    pub text: String,
    /// Its answer would be, or its request would install, a credential that works without the gateway.
    pub issues_credentials: bool,
    /// What an answer holds when it reports a failure under status 200.
    pub failure_mark: Option<&'static [u8]>,
}

impl Route {
    /// With the effect that the method suggests.
    pub(crate) fn new(class: &str, request: &Request, template: Option<&str>) -> Route {
        let effect = match *request.method {
            Method::GET | Method::HEAD | Method::OPTIONS => Effect::Read,
            Method::DELETE => Effect::Destructive,
            _ => Effect::Write,
        };
        let method = METHODS.into_iter().find(|known| request.method == known).unwrap_or("OTHER");
        Route {
            step: Step { operation: class.into(), effect, signals: Signals::NONE, ..Step::opaque() },
            text: template.map_or(method.into(), |template| OPERATION.fit(&format!("{method} {template}"))),
            issues_credentials: false,
            failure_mark: None,
        }
    }

    pub(crate) fn with_effect(mut self, effect: Effect) -> Route {
        self.step.effect = effect;
        self
    }

    pub(crate) fn on(mut self, resource: &str) -> Route {
        self.step.resource = RESOURCE.accepts(resource).then(|| resource.into());
        self
    }

    pub(crate) fn signal_if(mut self, holds: bool, signal: Signal) -> Route {
        if holds {
            self.step.signals.add(signal);
        }
        self
    }

    pub(crate) fn issuing_if(self, holds: bool) -> Route {
        Route { issues_credentials: holds, ..self.signal_if(holds, Signal::CredentialRead) }
    }

    /// For a body that decides what the request does, and that cannot be read. It might do the worst.
    pub(crate) fn unreadable(self) -> Route {
        self.with_effect(Effect::Destructive).signal_if(true, Signal::Opaque)
    }
}
