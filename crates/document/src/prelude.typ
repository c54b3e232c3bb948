#let message = sys.inputs
#let (row, old, lookup, rows) = ("row", "old", "lookup", "rows").map(key => message.at(key, default: none))

// 1,234.50, rounded half away from zero.
#let money(amount, places: 2, thousands: ",", point: ".") = if amount != none {
  let exact = if type(amount) == float { decimal(str(amount)) } else { decimal(amount) }
  let rounded = calc.round(exact, digits: places)
  let (whole, ..fraction) = str(calc.abs(rounded)).split(".")
  if rounded < 0 { "−" }
  whole.clusters().rev().chunks(3).map(digits => digits.rev().join()).rev().join(thousands)
  if places > 0 { point + (fraction.at(0, default: "") + "0" * places).slice(0, places) }
}

// Takes a date or a time as a message spells it, and a format of `datetime.display`.
#let date(value, format: "[day padding:none] [month repr:long] [year]") = if value != none {
  let found = value.match(regex("^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?"))
  assert(found != none, message: "date takes a value that starts like 2027-01-05")
  let (year, month, day, hour, minute, second) = found.captures.map(it => if it == none { 0 } else { int(it) })
  datetime(year: year, month: month, day: day, hour: hour, minute: minute, second: second).display(format)
}
