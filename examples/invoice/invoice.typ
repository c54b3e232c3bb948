// An invoice that runs over pages. Put your own name and colour here.
#let seller = (name: "Example Fasteners", address: [1 Example Road \ Exampleton], contact: "billing@example.com")
#let accent = rgb("#1f4e79")

#let faint = luma(110)
#let caption(body) = text(7pt, fill: faint, tracking: 0.08em, upper(body))
#let customer = lookup.customer.first()

#set document(title: [Invoice #row.invnumber], author: seller.name)
#set text(font: "DejaVu Sans", size: 8.5pt, fill: luma(30))
#set page(
  paper: "a4",
  margin: (x: 20mm, top: 24mm, bottom: 24mm),
  background: place(top, rect(width: 100%, height: 5mm, fill: accent)),
  header: context if here().page() > 1 { caption[Invoice #row.invnumber #h(1fr) #customer.name] },
  footer: context text(7pt, fill: faint)[
    #seller.name · #seller.contact #h(1fr) Page #here().page() of #counter(page).final().first()
  ],
)

#grid(
  columns: (1fr, auto),
  align: (left, right),
  [#text(13pt, weight: "bold", fill: accent, seller.name) #v(-2pt) #text(fill: faint, seller.address)],
  [#text(24pt, fill: accent)[Invoice] #v(-14pt) #text(10pt)[#row.invnumber]],
)
#v(10mm)
#grid(
  columns: (1fr, auto, auto, auto),
  column-gutter: 9mm,
  row-gutter: 7pt,
  align: (left, left, left, right),
  ..("Billed to", "Date", "Due", "Amount due").map(caption),
  [#strong(customer.name) \ #customer.at("address", default: none)],
  date(row.transdate),
  date(row.duedate),
  text(11pt, weight: "bold", fill: accent)[#row.curr #money(row.amount)],
)
#v(8mm)

#table(
  columns: (auto, 1fr, auto, auto, auto),
  align: (left, left, right, right, right),
  inset: (x: 7pt, y: 6pt),
  stroke: (_, y) => (bottom: if y == 0 { 0.8pt + accent } else { 0.3pt + luma(220) }),
  table.header(..("Item", "Description", "Quantity", "Price", "Amount").map(caption)),
  ..for line in lookup.lines {
    (text(fill: faint)[#line.item], [#line.description], [#line.qty], money(line.price), money(line.qty * line.price))
  },
)

#block(breakable: false, above: 6mm, grid(
  columns: (1fr, 72mm),
  column-gutter: 12mm,
  pad(7pt, text(fill: faint)[#row.notes]),
  table(
    columns: (1fr, auto),
    align: (left, right),
    inset: (x: 7pt, y: 6pt),
    stroke: none,
    fill: (_, y) => if y == 2 { accent },
    [Subtotal], money(row.netamount),
    [Tax], money(row.amount - row.netamount),
    ..([Total], [#row.curr #money(row.amount)]).map(it => text(fill: white, weight: "bold", it)),
  ),
))
