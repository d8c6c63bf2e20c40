//! All that is held about a person.

use countersign_api::DataRequest;
use countersign_record::Id;

use crate::{
    access::Permission::{ManageRetention, SeeSelf},
    http::{Created, Download, Handled, List, Paging, Request, Routes, terms, then},
    personal_data,
};

pub(super) fn add(routes: &mut Routes) {
    routes.add(
        "POST /v1/personal-data",
        ManageRetention,
        "Let a person, or an investigator, fetch all that is held about them",
        ask,
    );
    routes.add(
        "GET /v1/personal-data",
        SeeSelf,
        "One's own requests or, for compliance and investigators, all",
        list,
    );
    routes.add(
        "POST /v1/personal-data/{id}/file",
        SeeSelf,
        "The file, as a web page. The read is recorded",
        fetch,
    );
}

fn ask(request: &mut Request) -> Handled<Created<DataRequest>> {
    let (person, reason) = terms::person_and_reason(&mut request.body)?;
    then(async move |_, caller| {
        personal_data::request(&caller, &person, &reason, Id::random()).await.map(Created)
    })
}

fn list(request: &mut Request) -> Handled<List<DataRequest>> {
    let paging = Paging::read("personal data", &mut request.query)?;
    then(async move |tenant, caller| {
        Ok(paging.page(
            &tenant,
            personal_data::list(&caller, None, paging.after(&tenant)?, paging.wanted()).await?,
        ))
    })
}

fn fetch(request: &mut Request) -> Handled<Download> {
    let id = request.id("request for personal data")?;
    then(async move |_, caller| {
        Ok(Download {
            content_type: "text/html; charset=utf-8",
            body: personal_data::fetch(&caller, id).await?,
        })
    })
}
