//! Renders a Typst template to PDF. A message reaches it as values, so no row's text becomes markup.

mod inputs;
mod world;

use std::path::Path;

use oncommit_core::{Error, Record, Result};
use typst::diag::SourceDiagnostic;
use typst::{World, WorldExt};
use typst_layout::PagedDocument;

use crate::world::Folder;

/// `at`, in microseconds since 1970, is the template's today.
pub fn render(template: &Path, message: &Record, at: i64) -> Result<Vec<u8>> {
    let world = Folder::new(template, inputs::dict(message, 0), at)?;
    let document = typst::compile::<PagedDocument>(&world).output;
    let pdf = document.and_then(|document| typst_pdf::pdf(&document, &typst_pdf::PdfOptions::default()));
    // Typst would remember every document.
    typst::comemo::evict(2);
    pdf.map_err(|errors| explain(&world, &errors[0]))
}

/// Finds what is wrong without a message: a missing file, or its syntax.
pub fn check(template: &Path) -> Result<()> {
    let world = Folder::new(template, Default::default(), 0)?;
    let errors = world.source(world.main()).map(|source| source.root().errors_and_warnings().0).unwrap_or_default();
    errors.into_iter().next().map_or(Ok(()), |error| Err(explain(&world, &error.into())))
}

fn explain(world: &Folder, error: &SourceDiagnostic) -> Error {
    let spans = [error.span].into_iter().chain(error.trace.iter().map(|step| step.span.into()));
    let mut places = spans.filter_map(|span| world.place(span.id()?, world.range(span)?.start));
    let explained = Error::refused(error.message.as_str()).about(places.next().unwrap_or("its template".into()));
    Error { help: error.hints.first().map(|hint| hint.v.to_string()), ..explained }
}
