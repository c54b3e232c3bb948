//! All that a template can reach: the files in its folder, and fonts.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use oncommit_core::{Error, Result};
use typst::diag::{FileError, FileResult};
use typst::foundations::{Bytes, Datetime, Dict, Duration};
use typst::syntax::{FileId, RootedPath, Source, VirtualPath, VirtualRoot};
use typst::text::{Font, FontBook};
use typst::utils::LazyHash;
use typst::{Library, LibraryExt, World};

const PRELUDE: &str = "oncommit.typ";

static BUILT_IN: LazyLock<Vec<Font>> = LazyLock::new(|| {
    use dejavu::sans::{bold, bold_oblique, oblique, regular};
    let files = typst_assets::fonts().chain([regular(), bold(), oblique(), bold_oblique()]);
    files.flat_map(|file| Font::iter(Bytes::new(file))).collect()
});

pub struct Folder {
    root: PathBuf,
    main: Source,
    library: LazyHash<Library>,
    fonts: Vec<Font>,
    book: LazyHash<FontBook>,
    at: jiff::Timestamp,
}

impl Folder {
    pub fn new(template: &Path, inputs: Dict, at: i64) -> Result<Self> {
        let (root, text) = (template.parent().unwrap_or(template), oncommit_core::read_text(template)?);
        let path = VirtualPath::virtualize(root, template)
            .map_err(|error| Error::config(error.to_string()).about(template.display()))?;
        let main = RootedPath::new(VirtualRoot::Project, path).intern();
        let own =
            fs::read_dir(root.join("fonts")).into_iter().flatten().filter_map(|it| fs::read(it.ok()?.path()).ok());
        let fonts: Vec<_> = own.flat_map(|file| Font::iter(Bytes::new(file))).chain(BUILT_IN.clone()).collect();
        Ok(Self {
            root: root.into(),
            main: Source::new(
                main,
                format!("#import \"/{PRELUDE}\": message, row, old, lookup, rows, money, date\n{text}"),
            ),
            library: LazyHash::new(Library::builder().with_inputs(inputs).build()),
            book: LazyHash::new(FontBook::from_fonts(&fonts)),
            fonts,
            at: jiff::Timestamp::from_microsecond(at).unwrap_or_default(),
        })
    }

    /// A file and a line, if they are the user's.
    pub fn place(&self, id: FileId, byte: usize) -> Option<String> {
        let name = Some(id.vpath().get_without_slash()).filter(|name| *name != PRELUDE)?;
        let line = self.source(id).ok()?.lines().byte_to_line(byte)?;
        Some(format!("{name}:{}", line + usize::from(id != self.main())))
    }
}

impl World for Folder {
    fn library(&self) -> &LazyHash<Library> {
        &self.library
    }

    fn book(&self) -> &LazyHash<FontBook> {
        &self.book
    }

    fn main(&self) -> FileId {
        self.main.id()
    }

    fn source(&self, id: FileId) -> FileResult<Source> {
        if id == self.main() {
            return Ok(self.main.clone());
        }
        Ok(Source::new(id, self.file(id)?.as_str()?.trim_start_matches('\u{feff}').into()))
    }

    fn file(&self, id: FileId) -> FileResult<Bytes> {
        if !matches!(id.root(), VirtualRoot::Project) {
            return Err(FileError::Other(Some("packages are not fetched: copy it into the template's folder".into())));
        }
        if id.vpath().get_without_slash() == PRELUDE {
            return Ok(Bytes::new(include_str!("prelude.typ")));
        }
        let path = id.vpath().realize(&self.root).map_err(FileError::Realize)?;
        fs::read(&path).map(Bytes::new).map_err(|error| FileError::from_io(error, &path))
    }

    fn font(&self, index: usize) -> Option<Font> {
        self.fonts.get(index).cloned()
    }

    fn today(&self, offset: Option<Duration>) -> Option<Datetime> {
        let zone = match offset {
            Some(offset) => jiff::tz::Offset::from_seconds(offset.seconds() as i32).ok()?.to_time_zone(),
            None => jiff::tz::TimeZone::system(),
        };
        let date = jiff::ZonedDateTime::new(self.at, zone).date();
        Datetime::from_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    }
}
