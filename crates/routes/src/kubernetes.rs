//! The Kubernetes API, whose paths all have one shape.

use countersign_record::schema::{Effect, Signal};
use http::Method;

use crate::{Request, Route};

/// Any other kind is a word of the agent's, and stays a variable in the template.
const KINDS: &str = "certificatesigningrequests clusterrolebindings clusterroles configmaps cronjobs \
    customresourcedefinitions daemonsets deployments endpoints endpointslices events horizontalpodautoscalers ingresses \
    jobs namespaces networkpolicies nodes persistentvolumeclaims persistentvolumes pods replicasets rolebindings roles \
    secrets selfsubjectaccessreviews selfsubjectreviews selfsubjectrulesreviews serviceaccounts services statefulsets";
const SUBRESOURCES: &str = "approval attach eviction exec finalize log portforward proxy scale status token";

pub fn read(request: &Request, prefix: &str) -> Route {
    let segments = request.segments();
    let skipped = prefix.split('/').filter(|segment| !segment.is_empty()).count();
    let path = Vec::from_iter(segments.iter().skip(skipped).map(String::as_str));
    let (mut template, rest) = match &path[..] {
        ["api", _, rest @ ..] => (String::from("/api/{version}"), rest),
        ["apis", _, _, rest @ ..] => (String::from("/apis/{group}/{version}"), rest),
        _ => return Route::new(class_of_method(request), request, None),
    };
    let rest = match rest.strip_prefix(&["watch"]).unwrap_or(rest) {
        ["namespaces", _, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => {
            template += "/namespaces/{namespace}";
            rest
        }
        rest => rest,
    };
    let [kind, name, subresource] = [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or_default());
    let known = |list: &'static str, word: &str| list.split(' ').find(|known| *known == word);
    let parts = [
        known(KINDS, kind).unwrap_or("{kind}"),
        "{name}",
        known(SUBRESOURCES, subresource).unwrap_or("{part}"),
    ];
    template.extend(parts.iter().take(rest.len()).flat_map(|part| ["/", part]));

    let (class, effect) = match subresource {
        "exec" | "attach" => ("kubectl.exec", Some(Effect::Write)),
        "portforward" | "proxy" => ("kubectl.connect", Some(Effect::Write)),
        "eviction" => ("kubectl.delete", Some(Effect::Destructive)),
        _ if kind.starts_with("selfsubject") && known(KINDS, kind).is_some() => {
            ("kubectl.get", Some(Effect::Read))
        }
        _ => (class_of_method(request), None),
    };
    let mut route = Route::new(class, request, Some(&template));
    route.step.effect = effect.unwrap_or(route.step.effect);
    route.step.targets.extend((!name.is_empty()).then(|| name.into()));
    let is_listing = request.header("accept").starts_with("application/json;as=Table")
        && !request.has_parameter("includeObject");
    let is_issuing = subresource == "token" || kind == "certificatesigningrequests";
    route
        .signal_if(kind == "secrets" && request.method == Method::GET && !is_listing, Signal::CredentialRead)
        .signal_if(class == "kubectl.connect", Signal::Tunnel)
        .signal_if(class == "kubectl.delete" && (name.is_empty() || kind == "namespaces"), Signal::Recursive)
        .signal_if(request.headers.contains_key("impersonate-user"), Signal::Privileged)
        .issuing_if(is_issuing && class == "kubectl.apply")
}

fn class_of_method(request: &Request) -> &'static str {
    match *request.method {
        Method::DELETE => "kubectl.delete",
        Method::GET | Method::HEAD => "kubectl.get",
        _ => "kubectl.apply",
    }
}
