// A tank in mm with two rings of six plates. tank.msh is: gmsh -3 -bin tank.geo
SetFactory("OpenCASCADE");
Box(1) = {-60, -40, 0, 120, 80, 80};
x[] = {-40, 20, 60, 20, -40, -60};
y[] = {40, 40, -10, -40, -40, -10};
For k In {0:11}
  i = k % 6; z = 10 + 40 * Floor(k / 6); dx = 20 * (i % 3 != 2); dy = 20 - dx;
  p = 100 + 4 * k;
  Point(p) = {x[i], y[i], z}; Point(p + 1) = {x[i] + dx, y[i] + dy, z};
  Point(p + 2) = {x[i] + dx, y[i] + dy, z + 20}; Point(p + 3) = {x[i], y[i], z + 20};
  For j In {0:3}
    Line(p + j) = {p + j, p + (j + 1) % 4};
  EndFor
  Curve Loop(p) = {p:p + 3}; Plane Surface(100 + k) = {p};
EndFor
BooleanFragments{ Volume{1}; Delete; }{ Surface{100:111}; Delete; }
Physical Volume("water", 100) = {1};
For k In {0:11}
  Physical Surface(Sprintf("Plate %g", k + 1), k + 1) = {100 + k};
EndFor
Mesh.MeshSizeMin = 14;
Mesh.MeshSizeMax = 14;
