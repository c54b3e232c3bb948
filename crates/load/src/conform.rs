//! Gives stored values the type that their column has today, and only where that is exact.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, ListArray, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use oncommit_core::*;

pub fn as_text(array: &ArrayRef) -> ArrayRef {
    Arc::new(StringArray::from_iter((0..array.len()).map(|row| render::text(array, row))))
}

pub fn conform(array: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    convert(array, &column.ty).ok_or_else(|| Error::misfit(&column.name, &column.ty, ColumnType::Text))
}

fn convert(array: &ArrayRef, ty: &ColumnType) -> Option<ArrayRef> {
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
    };
    let field = ty.field("");
    match (array.data_type(), ty) {
        (from, _) if from == field.data_type() => Some(array.clone()),
        _ if array.null_count() == array.len() => Some(arrow::array::new_null_array(field.data_type(), array.len())),
        (_, ColumnType::Text | ColumnType::Mixed) => Some(as_text(array)),
        (DataType::List(_), ColumnType::List(item)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            Some(Arc::new(ListArray::try_new(item.field("item").into(), offsets, convert(&items, item)?, nulls).ok()?))
        }
        (DataType::Utf8, &ColumnType::Decimal { precision, scale }) => {
            let number =
                |text: Option<&str>| text.map_or(Some(None), |it| parse::decimal(it.as_bytes(), scale).map(Some));
            let numbers = array.as_string::<i32>().iter().map(number).collect::<Option<Decimal128Array>>()?;
            let numbers = numbers.with_precision_and_scale(precision, scale as i8).ok()?;
            numbers.validate_decimal_precision(precision).ok().map(|()| Arc::new(numbers) as ArrayRef)
        }
        (DataType::Utf8, ColumnType::Timestamp) => {
            let is_plain = array.as_string::<i32>().iter().flatten().all(|it| parse::moment(it.as_bytes()).is_some());
            cast(array, field.data_type()).filter(|_| is_plain)
        }
        (DataType::Utf8, ColumnType::TimestampTz | ColumnType::Interval | ColumnType::Float64) => {
            cast(array, field.data_type())
        }
        (from, _) => {
            cast(array, field.data_type()).filter(|there| cast(there, from).is_some_and(|back| &back == array))
        }
    }
}
