//! Reads what an HTTP request does, with the classes that a command line gets. It does no I/O.

pub mod aws;
mod git;
mod github;
mod kubernetes;
mod request;
mod route;
mod template;
#[cfg(test)]
mod tests;

use countersign_record::schema::Signal;
use serde::{Deserialize, Serialize};

pub use request::{MAX_READ_BYTES, Request};
pub use route::Route;

/// Which table reads a destination's requests. Git's is tried first for any but a cluster or AWS.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Other,
    Github,
    Kubernetes {
        context: String,
        namespace: Option<String>,
    },
    Aws {
        profile: String,
    },
}

impl Api {
    /// Whether [`Api::read`] needs the start of the body. Other bodies may stream in answer to the response.
    pub fn needs_body(&self, request: &Request) -> bool {
        match self {
            Api::Aws { .. } => !aws::Scope::of(request.headers).is_some_and(|scope| scope.is_s3()),
            Api::Kubernetes { .. } => false,
            Api::Github => git::is_push(request) || github::is_graphql(request),
            Api::Other => git::is_push(request),
        }
    }

    /// `prefix` is the path of the credential's URL. `templates` are its OpenAPI document's paths, one on each line.
    pub fn read(&self, prefix: &str, templates: &str, request: &Request) -> Route {
        match self {
            Api::Aws { profile } => aws::read(request).on(profile),
            Api::Kubernetes { context, .. } => kubernetes::read(request, prefix).on(context),
            Api::Github => git::read(request).unwrap_or_else(|| github::read(request)),
            Api::Other => git::read(request).unwrap_or_else(|| other(templates, request)),
        }
    }
}

fn other(templates: &str, request: &Request) -> Route {
    let template = template::best(templates.lines(), &request.segments());
    Route::new("http", request, template)
        .signal_if(request.has_body && !request.method.is_safe(), Signal::SendsData)
        .issuing_if(github::issues_credentials(request))
}
