//! AWS. Some services name each operation, and the others are read by their methods.

use countersign_record::schema::{Effect, Signal};
use http::HeaderMap;
use url::form_urlencoded;

use crate::{Request, Route};

/// These take an operation's name in `Action`, in `X-Amz-Target` or at the end of the path.
const NAMING_SERVICES: &str = "acm athena autoscaling cloudformation cloudtrail codebuild codepipeline cognito-identity \
    cognito-idp dynamodb ec2 ecr ecr-public ecs elasticache elasticbeanstalk elasticloadbalancing events firehose glue \
    iam kinesis kms lightsail logs monitoring organizations rds redshift redshift-serverless sagemaker secretsmanager ses \
    sns sqs ssm states sts wafv2";
const OTHER_SERVICES: &str =
    "apigateway bedrock cloudfront codeartifact eks execute-api lambda route53 s3 s3express";
const READS: &str = "BatchGet Describe Filter Get Head List Lookup Query Scan Search Simulate Validate";
const DELETIONS: &str = "BatchDelete Delete Deregister Purge ScheduleKeyDeletion Terminate";
const WRITES: &str = "Create Invoke Modify Put Run Send Start Stop Update";
const READS_SECRETS: &str = "BatchGetSecretValue Decrypt GetPasswordData GetSecretValue";
const ISSUING: &str = "AssumeRole AssumeRoleWithSAML AssumeRoleWithWebIdentity AssumeRoot CreateAccessKey \
    CreateBucketAccessKey CreateKeyPair CreateLoginProfile CreateServiceSpecificCredential GetAuthorizationToken \
    GetClusterCredentials GetClusterCredentialsWithIAM GetCredentials GetCredentialsForIdentity GetDelegatedAccessToken \
    GetFederationToken GetInstanceAccessDetails GetServiceBearerToken GetSessionToken GetWebIdentityToken \
    ResetServiceSpecificCredential UpdateLoginProfile UploadSSHPublicKey";
/// The last segments of CodeArtifact's, S3 Access Grants' and EKS's routes that do the same.
const ISSUING_PATHS: &str = "authorization-token dataaccess assume-role-for-pod-identity";

/// What a request was signed for.
pub struct Scope<'a> {
    pub key_id: &'a str,
    pub region: &'a str,
    pub service: &'a str,
}

impl Scope<'_> {
    pub fn of(headers: &HeaderMap) -> Option<Scope<'_>> {
        let scope =
            headers.get("authorization")?.to_str().ok()?.strip_prefix("AWS4-HMAC-SHA256 Credential=")?;
        let [key_id, _, region, service, _] = Vec::from_iter(scope.splitn(5, '/'))[..] else { return None };
        Some(Scope { key_id, region, service })
    }

    pub fn is_s3(&self) -> bool {
        self.service.starts_with("s3")
    }
}

pub(crate) fn read(request: &Request) -> Route {
    let claimed = Scope::of(request.headers).map_or("", |scope| scope.service);
    if let Some(service) = find(NAMING_SERVICES, claimed) {
        return by_operation(service, request);
    }
    let is_s3 = claimed.starts_with("s3");
    let mut route = Route::new("cloud", request, find(OTHER_SERVICES, claimed));
    if is_s3 && request.has_parameter("delete") {
        route = route.with_effect(Effect::Destructive);
    }
    let is_issuing = request.segments().last().is_some_and(|last| find(ISSUING_PATHS, last).is_some())
        || is_s3 && request.has_parameter("session");
    route
        .signal_if(is_s3 && request.has_body && request.method == "PUT", Signal::SendsData)
        .issuing_if(is_issuing)
}

fn by_operation(service: &str, request: &Request) -> Route {
    let parameters = request.url.query_pairs().chain(form_urlencoded::parse(request.plain_body()));
    let mut names = Vec::from_iter(
        parameters.filter(|(key, _)| key.eq_ignore_ascii_case("action")).map(|(_, name)| name.into_owned()),
    );
    let targets = request.headers.get_all("x-amz-target").iter().filter_map(|value| value.to_str().ok());
    names.extend(targets.filter_map(|target| target.rsplit('.').next()).map(Into::into));
    if let [.., marker, name] = &request.segments()[..]
        && marker == "operation"
    {
        names.push(name.clone());
    }
    names.dedup();
    let is_issuing = names.iter().any(|name| find(ISSUING, name.trim()).is_some());
    // Nothing says which of two names a service would take.
    let [name] = &names[..] else {
        let may_issue = is_issuing || matches!(service, "sts" | "iam");
        return Route::new("cloud", request, Some(service)).unreadable().issuing_if(may_issue);
    };
    let verb = |list: &'static str| list.split(' ').find(|verb| name.starts_with(verb));
    let (effect, verb) = match (verb(DELETIONS), verb(READS), verb(WRITES)) {
        (Some(verb), ..) => (Effect::Destructive, verb),
        (_, Some(verb), _) => (Effect::Read, verb),
        (.., verb) => (Effect::Write, verb.unwrap_or_default()),
    };
    let shown = find(ISSUING, name).or(find(READS_SECRETS, name)).map_or(format!("{verb}*"), Into::into);
    Route::new("cloud", request, Some(&format!("{service}:{shown}")))
        .with_effect(if request.method == "DELETE" { Effect::Destructive } else { effect })
        .signal_if(find(READS_SECRETS, name).is_some(), Signal::CredentialRead)
        .issuing_if(is_issuing)
}

fn find(list: &'static str, word: &str) -> Option<&'static str> {
    list.split(' ').find(|known| known.eq_ignore_ascii_case(word))
}
