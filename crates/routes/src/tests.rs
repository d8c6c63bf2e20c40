use countersign_record::Word;
use http::{HeaderMap, HeaderName};
use url::Url;

use super::*;

/// Gives the class, effect, resource, signals and route, and `issues` if it hands out credentials.
fn told(api: &Api, line: &str, headers: &[(&'static str, &str)], body: &str) -> String {
    let (method, path) = line.split_once(' ').unwrap();
    let (method, url) = (method.parse().unwrap(), Url::parse(&format!("https://host.test{path}")).unwrap());
    let headers = HeaderMap::from_iter(
        headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())),
    );
    let mut request =
        Request { method: &method, url: &url, headers: &headers, has_body: !body.is_empty(), body: &[] };
    if api.needs_body(&request) {
        request.body = body.as_bytes();
    }
    let templates = "/v1/orders/{id}\n/v1/orders/latest\n/v1/files/{name}.txt";
    let Route { step, text, issues_credentials, .. } = api.read("/", templates, &request);
    assert!(countersign_classify::is_class(&step.operation) && !text.contains("MARK"));
    let resource = step.resource.as_deref().unwrap_or("-");
    let issues = if issues_credentials { " issues" } else { "" };
    format!("{} {} {resource} [{}] {text}{issues}", step.operation, step.effect.word(), step.signals)
}

fn check(api: &Api, cases: &str) {
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        let (request, expected) = case.split_once(" => ").unwrap();
        let (line, body) = request.split_once(" < ").unwrap_or((request, ""));
        assert_eq!(told(api, line, &[], body), expected, "{request}");
    }
}

#[test]
fn a_fetch_is_a_read_and_a_push_says_what_it_does_to_which_branch() {
    check(
        &Api::Other,
        "GET /acme/shop.git/info/refs?service=git-receive-pack => git.fetch read acme/shop [] GET /{repository}/info/refs
         POST /acme/shop/git-upload-pack < x => git.fetch read acme/shop [] POST /{repository}/git-upload-pack
         POST /acme/shop.git/git-receive-pack < 0000 => git.fetch read acme/shop [] POST /{repository}/git-receive-pack",
    );
    let push = |path: &str, new: &str, name: &str, headers| {
        let line = format!("{} {} {name}\0report-status", "1".repeat(40), new.repeat(40));
        let told = told(
            &Api::Other,
            &format!("POST {path}"),
            headers,
            &format!("{:04x}{line}0000PACK", line.len() + 4),
        );
        told.replace(" POST /{repository}/git-receive-pack", "")
    };
    let usual = "/acme/shop.git/git-receive-pack";
    assert_eq!(push(usual, "2", "refs/heads/topic", &[]), "git.push write acme/shop []");
    assert_eq!(push(usual, "0", "refs/heads/main", &[]), "git.push destructive acme/shop [default_branch]");
    assert_eq!(
        push("//acme/shop.git/git-receive%2Dpack;a/", "2", "refs/tags/v1", &[]),
        "git.push write acme/shop []"
    );
    assert_eq!(
        push(usual, "2", "refs/heads/topic", &[("content-encoding", "gzip")]),
        "git.push destructive acme/shop [opaque]"
    );
}

#[test]
fn github_is_read_by_its_routes_and_its_graphql_documents() {
    check(
        &Api::Github,
        r#"GET /repos/acme/shop/contents/MARK/a => gh read acme/shop [] GET /repos/{owner}/{repo}/contents/{path...}
        PUT /api/v3/repos/acme/shop/pulls/7/merge => gh.pr.merge write acme/shop [] PUT /repos/{owner}/{repo}/pulls/{number}/merge
        GET /repos/acme/shop/pulls/7/merge => gh read acme/shop [] GET /repos/{owner}/{repo}/pulls/{number}/merge
        DELETE /repos/acme/shop => gh destructive acme/shop [] DELETE /repos/{owner}/{repo}
        POST /MARK => gh write - [] POST
        POST /repos/acme/shop/KEYS/ => gh write acme/shop [credential_read] POST /repos/{owner}/{repo}/keys issues
        POST /repositories/17/keys => gh write - [credential_read] POST /repos/{owner}/{repo}/keys issues
        GET /user/keys => gh read - [] GET /user/keys
        POST /graphql < {"query":"{viewer{login}}","variables":{"owner":"acme","repo":"shop"}} => gh read acme/shop [] POST /graphql
        POST /api/graphql < {"query":"mutation{mergePullRequest(input:$i){x}}"} => gh.pr.merge write - [] POST /graphql
        POST /graphql < {"query":"\u006dutation{deleteRef(input:$i){x}}"} => gh destructive - [] POST /graphql
        POST /graphql?query=mutation < {"query":"{a}"} => gh destructive - [opaque] POST /graphql"#,
    );
}

#[test]
fn another_api_gets_its_documents_template_or_the_method_alone() {
    check(
        &Api::Other,
        "GET /v1/orders/MARK?MARK => http read - [] GET /v1/orders/{id}
         GET /v1/orders/latest => http read - [] GET /v1/orders/latest
         PUT /v1/files/MARK.txt < x => http write - [sends_data] PUT /v1/files/{name}.txt
         MARK /v1/MARK => http write - [] OTHER
         POST /api/v1/users/dana/tokens => http write - [credential_read] POST issues
         POST /api/v4/projects/a%2Fb/deploy_keys => http write - [credential_read] POST issues",
    );
}

#[test]
fn a_cluster_is_read_by_kind_and_subresource() {
    check(
        &Api::Kubernetes { context: "prod".into(), namespace: None },
        "GET /version => kubectl.get read prod [] GET
         GET /api/v1/namespaces/MARK/secrets/MARK => kubectl.get read prod [credential_read] GET /api/{version}/namespaces/{namespace}/secrets/{name}
         GET /api/v1/namespaces/a/pods/b/exec?command=MARK => kubectl.exec write prod [] GET /api/{version}/namespaces/{namespace}/pods/{name}/exec
         GET /api/v1/nodes/a/proxy/MARK => kubectl.connect write prod [tunnel] GET /api/{version}/nodes/{name}/proxy
         DELETE /api/v1/namespaces/MARK => kubectl.delete destructive prod [recursive] DELETE /api/{version}/namespaces/{name}
         PATCH /apis/MARK/v1/MARK/MARK => kubectl.apply write prod [] PATCH /apis/{group}/{version}/{kind}/{name}
         POST /apis/a/v1/selfsubjectreviews => kubectl.get read prod [] POST /apis/{group}/{version}/selfsubjectreviews
         POST /api/v1/namespaces/a/serviceaccounts/b/token => kubectl.apply write prod [credential_read] POST /api/{version}/namespaces/{namespace}/serviceaccounts/{name}/token issues",
    );
}

#[test]
fn aws_is_read_by_the_operation_where_a_service_names_one() {
    let api = Api::Aws { profile: "ops".into() };
    for (service, line, target, body, expected) in [
        ("ec2", "POST /", "", "Action=DescribeMARK", "read ops [] POST ec2:Describe*"),
        ("ec2", "POST /", "", "Action=TerminateInstances", "destructive ops [] POST ec2:Terminate*"),
        (
            "sts",
            "GET /?Action=GetSessionToken",
            "",
            "",
            "read ops [credential_read] GET sts:GetSessionToken issues",
        ),
        (
            "sts",
            "POST /?Action=GetCallerIdentity",
            "",
            "Action=AssumeRole",
            "destructive ops [credential_read, opaque] POST sts issues",
        ),
        (
            "secretsmanager",
            "POST /",
            "x.GetSecretValue",
            "{}",
            "read ops [credential_read] POST secretsmanager:GetSecretValue",
        ),
        ("s3", "PUT /MARK/MARK", "", "x", "write ops [sends_data] PUT s3"),
        ("s3", "POST /MARK?delete&Action=GetObject", "", "x", "destructive ops [] POST s3"),
        ("MARK", "POST /?Action=ListThings", "", "", "write ops [] POST"),
    ] {
        let scope =
            format!("AWS4-HMAC-SHA256 Credential=key/20260101/eu-west-1/{service}/aws4_request, Signature=0");
        let headers = [("authorization", scope.as_str()), ("x-amz-target", target)];
        let headers = &headers[..1 + usize::from(!target.is_empty())];
        assert_eq!(told(&api, line, headers, body), format!("cloud {expected}"));
    }
}

#[test]
fn dot_segments_are_found_in_each_spelling() {
    let hides = |path: &str| {
        let (url, headers) = (Url::parse(&format!("https://host.test{path}")).unwrap(), HeaderMap::new());
        Request { method: &http::Method::GET, url: &url, headers: &headers, has_body: false, body: &[] }
            .hides_dot_segments()
    };
    assert!(["/a/..%2fb", "/a/%252e%252e/b", "/a/..;/b", "/a/..%5Cb"].into_iter().all(hides));
    assert!(!["/a/../b", "/compare/a...b", "/a%2Fb/.git"].into_iter().any(hides));
}
